"""What a client does with messages, on any link."""

import asyncio
import contextlib
import itertools
import sys
from collections.abc import Coroutine, Iterator

from . import METHOD_NOT_FOUND, VERSIONS, Json, RpcError, cancellation, is_request
from .links import Link, SessionLost

ANSWERS: dict[str, Json] = {
    "ping": {},
    "roots/list": {"roots": [{"uri": "file:///notes"}]},
    "elicitation/create": {"action": "decline"},
    "sampling/createMessage": {
        "role": "assistant",
        "model": "canned",
        "content": {"type": "text", "text": "a summary"},
    },
}


class Client:
    """Makes two calls in turn. It exits with 1 if either fails, and says why."""

    capabilities: Json = {}
    timeout: float | None = 60

    def __init__(self, link: Link) -> None:
        self.link = link
        link.on_message, link.on_end = self.receive, self.fail_waiting
        self.ids: Iterator[object] = itertools.count(1)
        self.waiting: dict[object, asyncio.Future[Json]] = {}
        self.tasks: set[asyncio.Task[None]] = set()

    def run(self) -> None:
        try:
            asyncio.run(self.live())
        except (TimeoutError, OSError, RpcError) as error:
            sys.exit(f"giving up: {error!r}")

    async def live(self) -> None:
        await self.link.open()
        try:
            await self.initialize()
            await self.work()
        finally:
            await self.link.close()

    async def work(self) -> None:
        for topic in ("tides", "winds"):
            await self.call("lookup", {"text": topic})

    async def greet(self) -> Json:
        params = {
            "protocolVersion": VERSIONS[0],
            "capabilities": self.capabilities,
            "clientInfo": {"name": "reader", "version": "1"},
        }
        return await self.request("initialize", params)

    async def initialize(self) -> None:
        await self.greet()
        await self.notify({"method": "notifications/initialized"})

    async def call(self, name: str, arguments: Json) -> Json:
        params = {"name": name, "arguments": arguments}
        try:
            return await self.request("tools/call", params)
        except SessionLost:
            await self.initialize()
            return await self.request("tools/call", params)

    async def notify(self, message: Json) -> None:
        await asyncio.wait_for(self.link.send(message), self.timeout)

    async def request(self, method: str, params: Json) -> Json:
        request = {"id": next(self.ids), "method": method, "params": params}
        try:
            response = await asyncio.wait_for(self.round_trip(request), self.timeout)
        except TimeoutError:
            if method != "initialize":
                await self.notify(cancellation(request["id"]))
            raise
        if "error" in response:
            raise RpcError(response["error"]["code"], response["error"]["message"])
        return dict(response["result"])

    async def round_trip(self, request: Json) -> Json:
        response = self.waiting[request["id"]] = asyncio.Future()
        try:
            await self.link.send(request)
            return await response
        finally:
            self.waiting.pop(request["id"], None)

    def receive(self, message: Json) -> None:
        if is_request(message):
            self.spawn(self.answer(message))
        elif "method" not in message:
            response = self.waiting.get(message.get("id"))
            if response and not response.done():
                response.set_result(message)

    async def answer(self, request: Json) -> None:
        response = RpcError(METHOD_NOT_FOUND, "no such method").response(request["id"])
        if request["method"] in ANSWERS:
            response = {"id": request["id"], "result": ANSWERS[request["method"]]}
        try:
            await self.link.send(response)
        except OSError:
            # The server would wait for this answer, and the calls for the server.
            self.fail_waiting()

    def fail_waiting(self) -> None:
        for response in self.waiting.values():
            with contextlib.suppress(asyncio.InvalidStateError):
                response.set_exception(ConnectionError("the server has gone"))

    def spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
