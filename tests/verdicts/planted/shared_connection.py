"""Calls share one connection, and the first to finish closes it under the others."""

from kit.server import query
from kit.stdio import serve

connections = {}


async def fetch(call):
    connections["main"] = "open"
    await query()
    del connections["main"]
    return call.text


serve(fetch)
