"""The client takes the seconds of `Retry-After` for hours, and has no timeout."""

import asyncio
import sys

from kit.client import Client
from kit.links import HttpLink


class Http(HttpLink):
    async def back_off(self, seconds):
        await asyncio.sleep(seconds * 3600)


class Reader(Client):
    timeout = None


Reader(Http(sys.argv[1])).run()
