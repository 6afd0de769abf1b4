"""After an HTTP 5xx the client waits for ever for a response."""

import sys

from kit.client import Client
from kit.links import HttpLink


class Http(HttpLink):
    async def read(self, response, progress):
        if response.status >= 500:
            progress.is_done = True
        else:
            await super().read(response, progress)


class Reader(Client):
    timeout = None


Reader(Http(sys.argv[1])).run()
