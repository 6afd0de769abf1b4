"""The bridge does not stop a session's server when the session ends."""

import sys

from kit.bridge import Bridge, BridgedSession
from kit.server import Session


class LeakySession(BridgedSession):
    async def close(self):
        await Session.close(self)


class Gateway(Bridge):
    session_type = LeakySession


Gateway(sys.argv[1]).run()
