"""The client takes whatever comes next for its response, even a log message."""

import sys

from kit.client import Client
from kit.links import link_to


class Reader(Client):
    def receive(self, message):
        if "id" not in message and self.waiting:
            message = {"id": next(iter(self.waiting)), **message}
            del message["method"]
        super().receive(message)


Reader(link_to(sys.argv[1])).run()
