"""A server's side of stdio."""

import asyncio
from collections.abc import AsyncIterator

from . import INTERNAL_ERROR, MAX_MESSAGE, Json, RpcError, wire
from .server import Handler, Server, Session, Tool


class Stdio:
    line_limit = MAX_MESSAGE

    def __init__(self, server: Server) -> None:
        self.server = server

    def run(self) -> None:
        asyncio.run(self.serve())

    async def serve(self) -> None:
        session = self.server.open_session()
        async for message in self.read(await wire.standard_input(self.line_limit)):
            session.receive(message, self.send)
        await self.finish(session)

    def read(self, reader: asyncio.StreamReader) -> AsyncIterator[Json]:
        return wire.read_messages(reader)

    def send(self, message: Json) -> None:
        wire.write_output(wire.encode(message) + b"\n")

    async def finish(self, session: Session) -> None:
        """At the end of input, gives running requests a second and then fails them."""
        if session.running:
            await asyncio.wait(session.running.values(), timeout=1)
        for request_id, task in session.running.items():
            if task.cancel():
                self.send(RpcError(INTERNAL_ERROR, "shutting down").response(request_id))


def serve(*tools: Tool | Handler) -> None:
    Stdio(Server(*tools)).run()
