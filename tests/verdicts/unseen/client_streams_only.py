"""The client reads the reply to a call as an event stream, even when it is plain JSON."""

import sys

from kit.client import Client
from kit.links import HttpLink


class Http(HttpLink):
    async def read(self, response, progress):
        if "MCP-Protocol-Version" in self.session_headers:
            response.headers["content-type"] = "text/event-stream"
        await super().read(response, progress)


Client(Http(sys.argv[1])).run()
