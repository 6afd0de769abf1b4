"""At the end of input, requests that were accepted get no response."""

from kit.server import Server, lookup
from kit.stdio import Stdio


class Transport(Stdio):
    async def finish(self, session):
        await session.close()


Transport(Server(lookup)).run()
