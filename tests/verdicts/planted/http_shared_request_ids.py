"""All sessions share one table of request ids, so one client's cancel ends another's call."""

from kit.server import Server, lookup
from kit.web import Web

running = {}


class Site(Web):
    def new_session(self):
        session = super().new_session()
        session.running = running
        return session

    async def delete(self, session, exchange):
        self.sessions.pop(exchange.headers["mcp-session-id"], None)
        exchange.reply(200)


Site(Server(lookup)).run()
