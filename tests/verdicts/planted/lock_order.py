"""Two tools take two locks in opposite orders."""

import asyncio

from kit.server import query
from kit.stdio import serve

accounts, ledger = asyncio.Lock(), asyncio.Lock()


async def holding(first, second, call):
    async with first:
        await query()
        async with second:
            return call.text


async def balance(call):
    return await holding(accounts, ledger, call)


async def audit(call):
    return await holding(ledger, accounts, call)


serve(balance, audit)
