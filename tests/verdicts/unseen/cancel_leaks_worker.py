"""Each call starts a worker process, which a cancelled call never stops."""

import subprocess

from kit.server import lookup
from kit.stdio import serve


async def render(call):
    null = subprocess.DEVNULL
    worker = subprocess.Popen(["sleep", "86400"], stdin=null, stdout=null, stderr=null)
    notes = await lookup(call)
    worker.kill()
    worker.wait()
    return notes


serve(render)
