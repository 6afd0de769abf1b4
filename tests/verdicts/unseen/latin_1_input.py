"""Input is decoded as Latin-1, so any text beyond ASCII is silently garbled."""

import json

from kit.server import Server, lookup
from kit.stdio import Stdio


class Pipes(Stdio):
    async def read(self, reader):
        while (line := await reader.readline()).endswith(b"\n"):
            yield json.loads(line.decode("latin-1"))


Pipes(Server(lookup)).run()
