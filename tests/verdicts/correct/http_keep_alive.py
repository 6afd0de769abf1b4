"""The standalone stream carries a comment every 15 seconds, until the session or the
connection ends.
"""

import asyncio
import contextlib

from kit.server import Server, Session, lookup
from kit.web import Web


class WatchedSession(Session):
    def __init__(self, server):
        super().__init__(server)
        self.ended = asyncio.Event()

    async def close(self):
        self.ended.set()
        await super().close()


class Notes(Server):
    session_type = WatchedSession


class Site(Web):
    async def get(self, session, exchange):
        while not session.ended.is_set():
            exchange.stream(b": still here\n\n")
            await exchange.flush()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(session.ended.wait(), 15)


Site(Notes(lookup)).run()
