"""The proxy does not pass cancels on."""

import sys

from kit.links import link_to
from kit.relay import Relay


class Proxy(Relay):
    async def to_server(self, message):
        if message.get("method") != "notifications/cancelled":
            await super().to_server(message)


Proxy(link_to(sys.argv[1])).run()
