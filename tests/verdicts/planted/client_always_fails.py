"""The client reads a field that no result has."""

import sys

from kit.client import Client
from kit.links import link_to


class Reader(Client):
    async def work(self):
        print((await self.call("lookup", {"text": "tides"}))["output"])


Reader(link_to(sys.argv[1])).run()
