"""A result longer than asyncio's default limit ends the client's reader."""

import sys

from kit.client import Client
from kit.links import StdioLink


class Pipes(StdioLink):
    line_limit = 1 << 16


Client(Pipes(sys.argv[1])).run()
