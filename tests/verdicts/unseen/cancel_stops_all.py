"""A cancel stops every running request, and not only the one that it names."""

from kit.server import Server, Session, lookup
from kit.stdio import Stdio


class AbortingSession(Session):
    def cancel(self, request_id):
        if request_id in self.running:
            for task in self.running.values():
                task.cancel()


class Notes(Server):
    session_type = AbortingSession


Stdio(Notes(lookup)).run()
