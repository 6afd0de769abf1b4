"""Calls wait over three minutes for an index, which is loaded once, at the first of them."""

import asyncio
import functools

from kit import minutes
from kit.server import lookup
from kit.stdio import serve


@functools.cache
def index():
    return asyncio.create_task(asyncio.sleep(minutes(3.5)))


async def search(call):
    await asyncio.shield(index())
    return await lookup(call)


serve(search)
