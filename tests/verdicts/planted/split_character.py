"""Each read is decoded by itself, so a character that spans two reads kills the server."""

import json

from kit.server import Server, lookup
from kit.stdio import Stdio


class Transport(Stdio):
    async def read(self, reader):
        rest = ""
        while chunk := await reader.read(65536):
            *lines, rest = (rest + chunk.decode()).split("\n")
            for line in lines:
                yield json.loads(line)


Transport(Server(lookup)).run()
