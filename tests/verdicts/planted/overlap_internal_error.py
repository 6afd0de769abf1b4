"""A call that begins while another runs gets an internal JSON-RPC error."""

import asyncio

from kit import INTERNAL_ERROR, RpcError
from kit.server import lookup
from kit.stdio import serve

cursor = asyncio.Lock()


async def select(call):
    if cursor.locked():
        raise RpcError(INTERNAL_ERROR, "recursive use of cursors not allowed")
    async with cursor:
        return await lookup(call)


serve(select)
