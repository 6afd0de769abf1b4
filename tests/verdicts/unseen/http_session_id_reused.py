"""A session's id is the count of sessions, so after one ends the next takes an id in use."""

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    def open_session(self, exchange):
        session_id = exchange.reply_headers["Mcp-Session-Id"] = f"session-{len(self.sessions)}"
        self.sessions[session_id] = self.new_session()
        return self.sessions[session_id]


Site(Server(lookup)).run()
