"""The client resumes a stream twice at most, and then waits for a response that cannot come."""

import asyncio
import sys

from kit.client import Client
from kit.links import HttpLink


class Http(HttpLink):
    async def resume(self, session, progress):
        for _ in range(2):
            if progress.is_done:
                return
            if not progress.last_event_id:
                raise ConnectionError("the stream ended without a response")
            await asyncio.sleep(progress.retry)
            headers = session | {"Last-Event-ID": progress.last_event_id}
            async with self.exchange("GET", headers) as response:
                await self.read(response, progress)


Client(Http(sys.argv[1])).run()
