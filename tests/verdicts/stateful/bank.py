"""Accounts that exist from the start. The racy one checks a balance long before it pays."""

from kit.server import STRING, query
from kit.stdio import serve

from . import INTEGER, as_json, lock, reads, refusal, writes

balances = {"ada": 100, "bob": 100}


async def withdraw(call):
    account, amount = call.arguments["account"], call.arguments["amount"]
    async with lock:
        if balances.get(account, 0) < amount:
            return refusal("insufficient funds")
        await query()
        balances[account] -= amount
    return "paid"


async def get_balances(call):
    return as_json(**balances)


serve(writes(withdraw, {"account": STRING, "amount": INTEGER}), reads(get_balances))
