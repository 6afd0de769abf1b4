"""The proxy empties the content of each result."""

import sys

from kit.links import link_to
from kit.relay import Relay


class Proxy(Relay):
    def to_client(self, message):
        if "content" in message.get("result", {}):
            message["result"]["content"] = []
        super().to_client(message)


Proxy(link_to(sys.argv[1])).run()
