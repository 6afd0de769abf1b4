"""A cancel for a request that has finished kills the server."""

from kit.server import Server, Session, lookup
from kit.stdio import Stdio


class TrustingSession(Session):
    def cancel(self, request_id):
        self.running[request_id].cancel()


class Notes(Server):
    session_type = TrustingSession


Stdio(Notes(lookup)).run()
