"""Each call appends to a file, which it opens and closes."""

import os
import tempfile
import time

from kit.server import lookup
from kit.stdio import serve


async def search(call):
    with open(os.path.join(tempfile.gettempdir(), "notes.log"), "a") as log:
        print(time.time(), len(call.text), file=log)
        return await lookup(call)


serve(search)
