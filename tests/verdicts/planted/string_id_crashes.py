"""A request whose id is a string kills the server."""

import sys

from kit import is_request
from kit.server import Server, lookup
from kit.stdio import Stdio


class Transport(Stdio):
    async def read(self, reader):
        async for message in super().read(reader):
            if is_request(message):
                print(f"request {message['id']:d}", file=sys.stderr)
            yield message


Transport(Server(lookup)).run()
