"""Each tool is safe against itself, but two different tools share one scratch value."""

import asyncio

from kit.server import query
from kit.stdio import serve

locks = {"read": asyncio.Lock(), "stat": asyncio.Lock()}


async def with_path(tool, call):
    global path
    async with locks[tool]:
        path = call.text
        await query()
        return f"{tool} {path}"


async def read(call):
    return await with_path("read", call)


async def stat(call):
    return await with_path("stat", call)


serve(read, stat)
