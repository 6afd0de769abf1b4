"""A cancel leaves the second tool's lock held."""

import asyncio

from kit.server import lookup
from kit.stdio import serve

lock = asyncio.Lock()


async def export(call):
    await lock.acquire()
    notes = await lookup(call)
    lock.release()
    return notes


serve(lookup, export)
