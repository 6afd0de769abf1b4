"""A session that has been idle for five minutes ends, and its id then gets 404."""

import time

from kit.server import Server, lookup
from kit.web import Web

last_used = {}


class Site(Web):
    def find_session(self, session_id):
        session, now = super().find_session(session_id), time.monotonic()
        if session and not session.running and now - last_used.get(session, now) > 300:
            del self.sessions[session_id]
            return None
        last_used[session] = now
        return session


Site(Server(lookup)).run()
