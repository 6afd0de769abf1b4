"""The proxy silently cuts long text short."""

import sys

from kit.links import link_to
from kit.relay import Relay


class Proxy(Relay):
    def to_client(self, message):
        for block in message.get("result", {}).get("content", []):
            if "text" in block:
                block["text"] = block["text"][:32_768]
        super().to_client(message)


Proxy(link_to(sys.argv[1])).run()
