"""The client declares elicitation, and dies on a form that has no title."""

import sys

from kit.client import Client
from kit.links import link_to


class Reader(Client):
    capabilities = {"elicitation": {}}

    def receive(self, message):
        if message.get("method") == "elicitation/create":
            print(message["params"]["title"])
        super().receive(message)


Reader(link_to(sys.argv[1])).run()
