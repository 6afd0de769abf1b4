"""The client thinks for three minutes before its calls."""

import asyncio
import sys

from kit import minutes
from kit.client import Client
from kit.links import link_to


class Reader(Client):
    async def work(self):
        await asyncio.sleep(minutes(3))
        await super().work()


Reader(link_to(sys.argv[1])).run()
