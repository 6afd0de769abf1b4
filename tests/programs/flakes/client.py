"""An application's wrapper round the SDK's client: the code under test."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

import anyio
import httpx
from mcp import ClientSession, McpError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

URL = "http://mcp.test/mcp"
CLEAN_UP_SECONDS = 5


@asynccontextmanager
async def connect(transport: httpx.AsyncBaseTransport) -> AsyncIterator[ClientSession]:
    """A session that is deleted afterwards, even if its user is cancelled."""
    async with (
        httpx.AsyncClient(transport=transport) as http,
        streamable_http_client(URL, http_client=http, terminate_on_close=False) as streams,
        ClientSession(streams[0], streams[1]) as session,
    ):
        try:
            await session.initialize()
            yield session
        finally:
            if session_id := streams[2]():
                with anyio.move_on_after(CLEAN_UP_SECONDS, shield=True):
                    await http.delete(URL, headers={"mcp-session-id": session_id})


async def list_tools(
    transport: httpx.AsyncBaseTransport, seconds: float
) -> types.ListToolsResult | Exception:
    """Lists tools over HTTP+SSE. A broken stream gives its own error, which says more."""
    broken: list[Exception] = []

    async def note(message: object) -> None:
        if isinstance(message, Exception):
            broken.append(message)

    def http(*_: object, **__: object) -> httpx.AsyncClient:
        return httpx.AsyncClient(transport=transport)

    async with (
        sse_client(URL, httpx_client_factory=http) as streams,
        ClientSession(*streams, timedelta(seconds=seconds), message_handler=note) as session,
    ):
        try:
            await session.initialize()
            return await session.list_tools()
        except McpError as error:
            return broken[0] if broken else error
