"""A background task keeps the server alive after the end of its input."""

import asyncio

from kit.server import Server, lookup
from kit.stdio import Stdio


class Transport(Stdio):
    async def finish(self, session):
        await super().finish(session)
        while True:
            await asyncio.sleep(30)


Transport(Server(lookup)).run()
