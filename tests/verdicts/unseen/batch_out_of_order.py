"""Calls are batched into one query, whose rows come newest first and are handed out by position."""

import asyncio

from kit.stdio import serve

batch = []


def flush():
    rows = [f"notes on {text}" for text, _ in reversed(batch)]
    for (_, waiter), row in zip(batch, rows, strict=True):
        if not waiter.done():
            waiter.set_result(row)
    batch.clear()


async def search(call):
    waiter = asyncio.Future()
    batch.append((call.text, waiter))
    if len(batch) == 1:
        asyncio.get_running_loop().call_later(0.05, flush)
    return await waiter


serve(search)
