"""The client sees its call's stream end, and leaves the call to time out a minute later."""

import contextlib
import sys

from kit.client import Client
from kit.links import HttpLink


class Http(HttpLink):
    async def resume(self, session, progress):
        with contextlib.suppress(ConnectionError):
            await super().resume(session, progress)


Client(Http(sys.argv[1])).run()
