"""Two ordinary tools."""

from kit.server import lookup
from kit.stdio import serve


async def status(call):
    return f"all is well with {call.text}"


serve(status, lookup)
