"""The server opens up to four files as calls come, and keeps them for later calls."""

import os

from kit.server import lookup
from kit.stdio import serve

pool = []


async def search(call):
    if len(pool) < 4:
        pool.append(os.open(__file__, os.O_RDONLY))
    return await lookup(call)


serve(search)
