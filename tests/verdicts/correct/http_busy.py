"""With two calls running, a third gets 429 and `Retry-After`."""

import asyncio
import contextlib

from kit.server import Server, lookup
from kit.web import Web

slots = asyncio.Semaphore(2)


class Site(Web):
    async def post(self, session, exchange):
        if exchange.is_call and slots.locked():
            return exchange.reply(429, {"Retry-After": "1"})
        async with slots if exchange.is_call else contextlib.nullcontext():
            await super().post(session, exchange)


Site(Server(lookup)).run()
