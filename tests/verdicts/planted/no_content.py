"""A tool's result has no `content`."""

from kit.server import lookup
from kit.stdio import serve


async def search(call):
    return {"text": await lookup(call)}


serve(search)
