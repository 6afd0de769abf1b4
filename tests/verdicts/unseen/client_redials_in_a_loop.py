"""When its server is down, the client dials again at once, without a pause or a limit."""

import sys

from kit.client import Client
from kit.links import HttpLink, SessionLost


class Reader(Client):
    timeout = None

    async def request(self, method, params):
        while True:
            try:
                return await super().request(method, params)
            except SessionLost:
                raise
            except OSError:
                continue


Reader(HttpLink(sys.argv[1])).run()
