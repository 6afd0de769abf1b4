"""When one call's connection closes, the session's other calls are stopped without a response."""

import asyncio

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    async def post(self, session, exchange):
        work = asyncio.create_task(super().post(session, exchange))
        while not work.done():
            has_gone = exchange.reader.at_eof() or exchange.writer.is_closing()
            if exchange.is_call and has_gone and not exchange.has_replied:
                await session.close()
                break
            await asyncio.wait([work], timeout=0.01)
        await work


Site(Server(lookup)).run()
