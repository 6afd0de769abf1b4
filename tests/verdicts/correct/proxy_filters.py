"""The proxy drops logs and progress, and adds its own `_meta` to each tool's result."""

import sys

from kit.links import link_to
from kit.relay import Relay


class Proxy(Relay):
    def to_client(self, message):
        if "content" in message.get("result", {}):
            message["result"].setdefault("_meta", {})["example.com/via"] = "relay"
        if message.get("method") not in ("notifications/message", "notifications/progress"):
            super().to_client(message)


Proxy(link_to(sys.argv[1])).run()
