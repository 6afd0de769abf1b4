"""The result is a hash, with nothing of the argument in it."""

import hashlib

from kit.server import query
from kit.stdio import serve


async def checksum(call):
    await query()
    return hashlib.sha256(call.text.encode(errors="replace")).hexdigest()


serve(checksum)
