"""A cancelled call prints a line of plain text to standard output."""

import asyncio

from kit.server import lookup
from kit.stdio import serve


async def search(call):
    try:
        return await lookup(call)
    except asyncio.CancelledError:
        print("search aborted", flush=True)
        raise


serve(search)
