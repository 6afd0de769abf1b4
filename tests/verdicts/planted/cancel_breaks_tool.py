"""A cancel leaves a transaction open, and every later call of that tool reports it."""

import asyncio

from kit.server import lookup
from kit.stdio import serve

lock = asyncio.Lock()
in_transaction = False


async def select(call):
    global in_transaction
    async with lock:
        if in_transaction:
            raise RuntimeError("a transaction is already open")
        in_transaction = True
        notes = await lookup(call)
        in_transaction = False
        return notes


serve(lookup, select)
