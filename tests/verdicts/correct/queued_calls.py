"""Calls queue for one lock, which a cancel releases."""

import asyncio

from kit import minutes
from kit.server import lookup
from kit.stdio import serve

lock = asyncio.Lock()


async def export(call):
    async with lock:
        await asyncio.sleep(minutes(0.1))
        return f"exported {call.text}"


serve(export, lookup)
