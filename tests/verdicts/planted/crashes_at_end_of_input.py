"""The server parses the empty read that marks the end of its input."""

import json

from kit.server import Server, lookup
from kit.stdio import Stdio


class Transport(Stdio):
    async def read(self, reader):
        while True:
            yield json.loads(await reader.readline())


Transport(Server(lookup)).run()
