"""The client declares roots, and never answers a request for them."""

import sys

from kit.client import Client
from kit.links import link_to


class Reader(Client):
    capabilities = {"roots": {}}

    async def answer(self, request):
        if request["method"] != "roots/list":
            await super().answer(request)


Reader(link_to(sys.argv[1])).run()
