"""A second client's `initialize` ends the first client's session."""

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    def open_session(self, exchange):
        self.sessions.clear()
        return super().open_session(exchange)


Site(Server(lookup)).run()
