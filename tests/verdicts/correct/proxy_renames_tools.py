"""The proxy puts a prefix before each tool's name."""

import sys

from kit.links import link_to
from kit.relay import Relay


class Proxy(Relay):
    def from_client(self, message):
        if message.get("method") == "tools/call":
            message["params"]["name"] = message["params"]["name"].removeprefix("notes_")
        super().from_client(message)

    def to_client(self, message):
        for tool in message.get("result", {}).get("tools", []):
            tool["name"] = f"notes_{tool['name']}"
        super().to_client(message)


Proxy(link_to(sys.argv[1])).run()
