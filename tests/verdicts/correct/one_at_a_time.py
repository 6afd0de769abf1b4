"""The server reads no message while it works, and its tool takes two minutes."""

import time

from kit import minutes, wire
from kit.server import Server
from kit.stdio import Stdio


class Transport(Stdio):
    async def serve(self):
        session = self.server.open_session()
        async for message in self.read(await wire.standard_input(self.line_limit)):
            if work := session.receive(message, self.send):
                await work


async def convert(call):
    time.sleep(minutes(2))
    return f"converted {call.text}"


Transport(Server(convert)).run()
