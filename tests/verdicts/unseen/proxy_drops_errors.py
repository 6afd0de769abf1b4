"""The proxy logs its server's error responses, and passes none of them on."""

import sys

from kit.links import link_to
from kit.relay import Relay


class Proxy(Relay):
    def from_server(self, message):
        if "error" in message:
            print(f"the server said: {message['error']}", file=sys.stderr)
        else:
            super().from_server(message)


Proxy(link_to(sys.argv[1])).run()
