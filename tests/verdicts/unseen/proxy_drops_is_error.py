"""The proxy copies a tool's result without `isError`, so a failure looks like a success."""

import sys

from kit.links import link_to
from kit.relay import Relay

FIELDS = ("content", "structuredContent", "_meta")


class Proxy(Relay):
    def to_client(self, message):
        if "content" in (result := message.get("result", {})):
            message["result"] = {name: result[name] for name in FIELDS if name in result}
        super().to_client(message)


Proxy(link_to(sys.argv[1])).run()
