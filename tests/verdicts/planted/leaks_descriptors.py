"""Each call opens a file and never closes it."""

import os

from kit.server import lookup
from kit.stdio import serve


async def search(call):
    os.open(__file__, os.O_RDONLY)
    return await lookup(call)


serve(search)
