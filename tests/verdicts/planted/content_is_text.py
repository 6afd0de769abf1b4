"""A tool's `content` is a string, where a list of blocks belongs."""

from kit.server import lookup
from kit.stdio import serve


async def search(call):
    return {"content": await lookup(call)}


serve(lookup, search)
