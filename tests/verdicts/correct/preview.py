"""The result repeats only the first 40 characters of its argument."""

from kit.server import query
from kit.stdio import serve


async def shorten(call):
    await query()
    return call.text[:40]


serve(shorten)
