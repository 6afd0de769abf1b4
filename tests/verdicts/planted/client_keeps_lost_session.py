"""After a 404 the client tries again and again with the old session id."""

import asyncio
import sys

from kit.client import Client
from kit.links import SessionLost, link_to


class Reader(Client):
    async def call(self, name, arguments):
        while True:
            try:
                return await self.request("tools/call", {"name": name, "arguments": arguments})
            except SessionLost:
                await asyncio.sleep(5)


Reader(link_to(sys.argv[1])).run()
