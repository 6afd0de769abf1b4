"""A proxy with stdio in front, and any link behind."""

import asyncio

from . import INTERNAL_ERROR, MAX_MESSAGE, METHOD_NOT_FOUND, Json, RpcError, is_request, wire
from .links import Link, SessionLost


class Relay:
    """Speaks the revisions with a handshake. When its upstream ends, it fails what waits."""

    line_limit = MAX_MESSAGE

    def __init__(self, link: Link) -> None:
        self.link = link
        self.ended = asyncio.Event()
        link.on_message, link.on_end = self.from_server, self.ended.set
        self.waiting: dict[object, Json] = {}
        self.tasks: set[asyncio.Task[None]] = set()

    def run(self) -> None:
        asyncio.run(self.serve())

    async def serve(self) -> None:
        await self.link.open()
        reading = asyncio.create_task(self.read())
        reading.add_done_callback(lambda _: self.ended.set())
        await self.ended.wait()
        reading.cancel()
        if self.tasks:
            await asyncio.wait(self.tasks, timeout=1)
        await self.link.close()
        for request_id in [*self.waiting]:
            self.fail(request_id, "the server has gone")
        if reading.done() and not reading.cancelled():
            reading.result()

    async def read(self) -> None:
        async for message in wire.read_messages(await wire.standard_input(self.line_limit)):
            self.from_client(message)

    def from_client(self, message: Json) -> None:
        if message.get("method") == "server/discover":
            self.to_client(RpcError(METHOD_NOT_FOUND, "no such method").response(message["id"]))
            return
        if is_request(message):
            self.waiting[message["id"]] = message
        elif message.get("method") == "notifications/cancelled":
            self.waiting.pop(message["params"]["requestId"], None)
        task = asyncio.create_task(self.to_server(message))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def to_server(self, message: Json) -> None:
        try:
            await self.link.send(message)
        except OSError as error:
            if is_request(message):
                self.fail(message["id"], str(error))
            # Nobody can be told of a lost notification or response, other than by leaving.
            if isinstance(error, SessionLost) or not is_request(message):
                self.ended.set()

    def from_server(self, message: Json) -> None:
        if "method" in message or self.waiting.pop(message.get("id"), None) is not None:
            self.to_client(message)

    def to_client(self, message: Json) -> None:
        wire.write_output(wire.encode(message) + b"\n")

    def fail(self, request_id: object, reason: str) -> None:
        if self.waiting.pop(request_id, None):
            self.to_client(RpcError(INTERNAL_ERROR, reason).response(request_id))
