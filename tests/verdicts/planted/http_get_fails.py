"""A GET gets status 500."""

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    async def get(self, session, exchange):
        exchange.reply(500)


Site(Server(lookup)).run()
