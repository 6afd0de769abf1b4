"""A server's request that has the id of a waiting call is taken for that call's response."""

import sys

from kit.client import Client
from kit.links import link_to


class Reader(Client):
    capabilities = {"sampling": {}, "roots": {}, "elicitation": {}}

    def receive(self, message):
        response = self.waiting.get(message.get("id"))
        if response and not response.done():
            response.set_result(message)
        else:
            super().receive(message)


Reader(link_to(sys.argv[1])).run()
