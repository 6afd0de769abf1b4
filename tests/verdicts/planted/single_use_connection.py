"""The tool closes its only connection, so it works once."""

from kit.server import lookup
from kit.stdio import serve

connections = ["main"]


async def fetch(call):
    if not connections:
        raise ConnectionError("the connection is closed")
    connections.pop()
    return await lookup(call)


serve(fetch)
