"""Equal calls share one query, which survives the cancel of any of them."""

import asyncio

from kit.server import lookup
from kit.stdio import serve

cache = {}


async def profile(call):
    if call.text not in cache:
        cache[call.text] = asyncio.create_task(lookup(call))
    return await asyncio.shield(cache[call.text])


serve(profile)
