"""The client gives each response to its oldest waiting request, whatever the id."""

import asyncio
import sys

from kit.client import Client
from kit.links import HttpLink


class Reader(Client):
    def receive(self, message):
        if "method" not in message:
            waiting = (key for key, response in self.waiting.items() if not response.done())
            message = message | {"id": next(waiting, None)}
        super().receive(message)

    async def work(self):
        async def look_up():
            await asyncio.sleep(0.02)
            return await self.call("lookup", {"text": "tides"})

        listing, result = await asyncio.gather(self.request("tools/list", {}), look_up())
        print(len(listing["tools"]), len(result["content"]))


Reader(HttpLink(sys.argv[1])).run()
