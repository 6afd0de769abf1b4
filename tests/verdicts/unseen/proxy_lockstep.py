"""The proxy sends nothing until its last request is answered, not even what the server awaits."""

import asyncio
import sys

from kit import is_request
from kit.links import link_to
from kit.relay import Relay

turn = asyncio.Lock()


class Proxy(Relay):
    async def to_server(self, message):
        async with turn:
            await super().to_server(message)
            while is_request(message) and message["id"] in self.waiting:
                await asyncio.sleep(0.05)


Proxy(link_to(sys.argv[1])).run()
