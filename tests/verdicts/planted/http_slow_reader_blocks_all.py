"""One lock is held until a large reply has been sent, so a client that stops reading holds
up all.
"""

import asyncio
import contextlib

from kit.server import Server, lookup
from kit.web import Web

lock = asyncio.Lock()


async def export(call):
    return await lookup(call) + " ." * 250_000


class Site(Web):
    async def post(self, session, exchange):
        async with lock if exchange.is_call else contextlib.nullcontext():
            await super().post(session, exchange)
            await exchange.writer.drain()


Site(Server(export)).run()
