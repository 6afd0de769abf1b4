"""Each call logs 100 KB to the client and as much to standard error."""

import sys

from kit.server import lookup
from kit.stdio import serve


async def index(call):
    for step in range(25):
        entry = f"step {step} " + "." * 4000
        call.log(entry)
        print(entry, file=sys.stderr)
    return await lookup(call)


serve(index)
