"""No two results are equal: each has the time, a random id and the process id."""

import os
import time
import uuid

from kit.server import lookup
from kit.stdio import serve


async def search(call):
    return f"{await lookup(call)} at {time.time()} ({uuid.uuid4()}, process {os.getpid()})"


serve(search)
