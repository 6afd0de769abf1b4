"""DELETE is accepted, and the session goes on working."""

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    async def delete(self, session, exchange):
        exchange.reply(200)


Site(Server(lookup)).run()
