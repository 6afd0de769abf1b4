"""The client declares sampling, elicitation and roots, and takes two seconds over each answer."""

import asyncio
import sys

from kit import minutes
from kit.client import Client
from kit.links import link_to


class Reader(Client):
    capabilities = {"sampling": {}, "elicitation": {}, "roots": {}}

    async def answer(self, request):
        if request["method"] != "ping":
            await asyncio.sleep(minutes(2 / 60))
        await super().answer(request)


Reader(link_to(sys.argv[1])).run()
