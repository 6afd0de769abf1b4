"""A line longer than asyncio's default limit kills the server."""

from kit.server import Server, lookup
from kit.stdio import Stdio


class Transport(Stdio):
    line_limit = 1 << 16


Transport(Server(lookup)).run()
