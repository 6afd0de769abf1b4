"""A counter. The racy one reads it, waits and writes it back."""

from kit.server import query
from kit.stdio import serve

from . import lock, reads, writes

count = 0


async def increment(call):
    global count
    async with lock:
        before = count
        await query()
        count = before + 1
        return f"the count is now {count}"


async def get_count(call):
    return f"the count is {count}"


serve(writes(increment, {}), reads(get_count))
