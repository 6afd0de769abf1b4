"""The client pipes its server's standard error and never reads it, so heavy logging blocks
the server.
"""

import os
import sys

from kit.client import Client
from kit.links import StdioLink


class Pipes(StdioLink):
    async def open(self):
        self.unread, self.stderr = os.pipe()
        await super().open()


Client(Pipes(sys.argv[1])).run()
