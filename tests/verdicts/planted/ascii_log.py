"""Each message is logged as ASCII, so any other text kills the server."""

import json
import sys

from kit.server import Server, lookup
from kit.stdio import Stdio


class Transport(Stdio):
    async def read(self, reader):
        async for message in super().read(reader):
            entry = json.dumps(message, ensure_ascii=False)[:200]
            sys.stderr.buffer.write(entry.encode("ascii") + b"\n")
            yield message


Transport(Server(lookup)).run()
