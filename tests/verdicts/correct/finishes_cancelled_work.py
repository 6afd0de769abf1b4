"""The server ignores cancels, as the specification allows for work that cannot be stopped."""

from kit.server import Server, Session, lookup
from kit.stdio import Stdio


class SteadySession(Session):
    def cancel(self, request_id):
        pass


class Notes(Server):
    session_type = SteadySession


Stdio(Notes(lookup)).run()
