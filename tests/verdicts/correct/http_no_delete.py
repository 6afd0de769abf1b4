"""Clients may not end their sessions, so DELETE gets 405."""

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    async def delete(self, session, exchange):
        exchange.reply(405, {"Allow": "POST"})


Site(Server(lookup)).run()
