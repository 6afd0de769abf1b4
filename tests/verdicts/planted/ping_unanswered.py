"""No ping is answered."""

import asyncio

from kit.server import Server, lookup
from kit.stdio import Stdio


class Notes(Server):
    async def dispatch(self, method, call):
        if method == "ping":
            await asyncio.Event().wait()
        return await super().dispatch(method, call)


Stdio(Notes(lookup)).run()
