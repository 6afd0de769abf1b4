"""A line longer than asyncio's default limit kills the proxy."""

import sys

from kit.links import StdioLink
from kit.relay import Relay


class Pipes(StdioLink):
    line_limit = 1 << 16


class Proxy(Relay):
    line_limit = 1 << 16


Proxy(Pipes(sys.argv[1])).run()
