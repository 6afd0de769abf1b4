"""The client makes three calls at once, with ids that are 0 and strings."""

import asyncio
import itertools
import sys

from kit.client import Client
from kit.links import link_to


class Reader(Client):
    async def work(self):
        self.ids = itertools.chain([0], (f"call-{number}" for number in itertools.count()))
        topics = ("tides", "winds", "stars")
        await asyncio.gather(*(self.call("lookup", {"text": topic}) for topic in topics))


Reader(link_to(sys.argv[1])).run()
