"""The stream of a cancelled call never ends."""

import asyncio

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    async def post(self, session, exchange):
        if not exchange.is_call:
            return await super().post(session, exchange)
        answered = asyncio.Event()

        def send(message):
            self.send(exchange, message)
            answered.set()

        exchange.stream()
        session.receive(exchange.message, send)
        await answered.wait()


Site(Server(lookup)).run()
