"""A session's POSTs take one lock, so the answer to a tool's question waits behind that tool."""

import asyncio

from kit.server import Server, lookup
from kit.web import Web


async def confirm(call):
    await call.ask("ping", {})
    return await lookup(call)


class Site(Web):
    def new_session(self):
        session = super().new_session()
        session.lock = asyncio.Lock()
        return session

    async def post(self, session, exchange):
        async with session.lock:
            await super().post(session, exchange)


Site(Server(lookup, confirm)).run()
