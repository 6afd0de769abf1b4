"""All sessions use one server and keep their own ids, so a response can go to the wrong client."""

import json
import sys

from kit.bridge import Bridge, BridgedSession
from kit.server import Server, Session


class PooledSession(BridgedSession):
    owner = None

    def __init__(self, command):
        owner = PooledSession.owner
        if owner is None or owner.is_dead or (owner.opening.done() and owner.has_lost_server()):
            super().__init__(command)
            PooledSession.owner = self
        else:
            Session.__init__(self, Server())
            self.upstream, self.opening, self.is_dead = owner.upstream, owner.opening, False

    def has_lost_server(self):
        return self.upstream.link.input.is_closing() or self.upstream.link.reading.done()

    def upstream_id(self, request):
        return json.dumps(request["id"])

    async def close(self):
        await Session.close(self)


class Gateway(Bridge):
    session_type = PooledSession


Gateway(sys.argv[1]).run()
