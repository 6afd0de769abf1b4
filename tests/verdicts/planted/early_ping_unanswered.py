"""A ping that comes before `initialize` is dropped."""

from kit.server import Server, lookup
from kit.stdio import Stdio


class Transport(Stdio):
    async def read(self, reader):
        is_greeted = False
        async for message in super().read(reader):
            is_greeted |= message.get("method") == "initialize"
            if is_greeted or message.get("method") != "ping":
                yield message


Transport(Server(lookup)).run()
