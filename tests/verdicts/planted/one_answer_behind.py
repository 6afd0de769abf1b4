"""A stale row is left in the queue, so each call gets the answer to the one before."""

from kit.server import lookup
from kit.stdio import serve

rows = ["no notes"]


async def search(call):
    rows.append(await lookup(call))
    return rows.pop(0)


serve(search)
