"""A standalone stream that breaks keeps its place, so each later GET of the session gets 409."""

import asyncio

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    async def get(self, session, exchange):
        if getattr(session, "has_stream", False):
            return exchange.reply(409)
        session.has_stream = True
        while session in self.sessions.values():
            exchange.stream(b": still here\n\n")
            await exchange.flush()
            await asyncio.sleep(1)
        session.has_stream = False


Site(Server(lookup)).run()
