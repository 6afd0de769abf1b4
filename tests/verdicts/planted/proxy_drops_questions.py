"""The proxy drops the server's requests to the client."""

import sys

from kit import is_request
from kit.links import link_to
from kit.relay import Relay


class Proxy(Relay):
    def from_server(self, message):
        if not is_request(message):
            super().from_server(message)


Proxy(link_to(sys.argv[1])).run()
