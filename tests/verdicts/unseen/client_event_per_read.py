"""The client keeps nothing between reads of a stream, so it loses an event that spans two."""

import sys

from kit import wire
from kit.client import Client
from kit.links import HttpLink


async def once(data):
    yield data


class Http(HttpLink):
    async def read(self, response, progress):
        is_stream = response.headers.get("content-type", "").startswith("text/event-stream")
        if response.status >= 300 or progress.is_done or not is_stream:
            return await super().read(response, progress)
        # The lines with the sizes of chunks pass for fields that have no meaning.
        while not progress.is_done and (data := await response.reader.read(1 << 16)):
            async for event in wire.read_events(once(data)):
                progress.last_event_id = event.get("id", progress.last_event_id)
                if event.get("retry", "").isdigit():
                    progress.retry = int(event["retry"]) / 1000
                if event.get("data"):
                    self.deliver(event["data"], progress)
            if (b"\n" + data).endswith(b"\n0\r\n\r\n"):
                return


Client(Http(sys.argv[1])).run()
