"""One of two tools reports an error on every call."""

from kit.server import lookup
from kit.stdio import serve


async def search(call):
    return call.arguments["query"]


serve(lookup, search)
