"""With its optional argument, the tool takes a lock that it already holds."""

import asyncio

from kit.server import STRING, Tool, lookup
from kit.stdio import serve

lock = asyncio.Lock()


async def search(call):
    async with lock:
        if "folder" in call.arguments:
            await lock.acquire()
        return await lookup(call)


serve(Tool(search, optional={"folder": STRING}))
