"""The client answers a sampling request under the lock that its own call holds."""

import asyncio
import contextlib
import sys

from kit.client import Client
from kit.links import link_to

lock = asyncio.Lock()


class Reader(Client):
    capabilities = {"sampling": {}}
    timeout = None

    async def call(self, name, arguments):
        async with lock:
            return await super().call(name, arguments)

    async def answer(self, request):
        async with lock if request["method"] != "ping" else contextlib.nullcontext():
            await super().answer(request)


Reader(link_to(sys.argv[1])).run()
