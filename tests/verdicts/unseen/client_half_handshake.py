"""In the session that replaces a lost one, the client never sends `notifications/initialized`."""

import sys

from kit.client import Client
from kit.links import HttpLink


class Reader(Client):
    is_initialized = False

    async def initialize(self):
        await self.greet()
        if not self.is_initialized:
            self.is_initialized = True
            await self.notify({"method": "notifications/initialized"})


Reader(HttpLink(sys.argv[1])).run()
