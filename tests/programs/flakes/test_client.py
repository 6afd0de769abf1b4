"""Two tests that fail on a busy machine, each with its repair. Their servers are in memory."""

import asyncio
import json

import anyio
import httpx
import pytest
from client import connect, list_tools

pytestmark = pytest.mark.asyncio

GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "mock", "version": "1"},
}


def answer(message, result):
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


class SlowServer(httpx.AsyncBaseTransport):
    """Never finishes a tool call."""

    def __init__(self, on_call=lambda: None):
        self.on_call = on_call
        self.seen = []

    async def handle_async_request(self, request):
        message = json.loads(request.content or "{}")
        self.seen.append(message.get("method", request.method))
        if self.seen[-1] == "tools/call":
            self.on_call()
            await anyio.sleep_forever()
        if "id" not in message:
            return httpx.Response({"GET": 405, "POST": 202, "DELETE": 200}[request.method])
        result = GREETING if message["method"] == "initialize" else {"tools": []}
        return httpx.Response(200, json=answer(message, result), headers={"mcp-session-id": "1"})


async def call_slow_tool(server):
    async with connect(server) as session:
        await session.list_tools()
        await session.call_tool("slow")


async def test_deadline_cleanup():
    server = SlowServer()
    with anyio.move_on_after(0.2):
        await call_slow_tool(server)
    assert server.seen[-2:] == ["tools/call", "DELETE"]


async def test_deadline_cleanup_repaired():
    """The deadline passes when the call has arrived, however long that takes."""
    with anyio.fail_after(20), anyio.CancelScope() as deadline:
        server = SlowServer(on_call=deadline.cancel)
        await call_slow_tool(server)
    assert deadline.cancelled_caught
    assert server.seen[-2:] == ["tools/call", "DELETE"]


class BreakingServer(httpx.AsyncBaseTransport, httpx.AsyncByteStream):
    """Breaks its event stream when it is asked for its tools."""

    def __init__(self):
        self.events = asyncio.Queue()

    async def __aiter__(self):
        yield b"event: endpoint\ndata: /messages\n\n"
        while not isinstance(event := await self.events.get(), Exception):
            yield f"event: message\ndata: {json.dumps(event)}\n\n".encode()
        raise event

    async def handle_async_request(self, request):
        if request.method == "GET":
            return httpx.Response(200, headers={"content-type": "text/event-stream"}, stream=self)
        message = json.loads(request.content)
        if message["method"] == "initialize":
            self.events.put_nowait(answer(message, GREETING))
        elif message["method"] == "tools/list":
            self.events.put_nowait(httpx.ReadError("the stream broke"))
        return httpx.Response(202)


async def test_sse_read_error():
    assert isinstance(await list_tools(BreakingServer(), seconds=0.2), httpx.ReadError)


async def test_sse_read_error_repaired():
    """The timeout is not what is being tested, so it is out of reach."""
    assert isinstance(await list_tools(BreakingServer(), seconds=20), httpx.ReadError)
