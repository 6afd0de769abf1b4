"""Output does not block and the count from `write` is ignored, so a full pipe cuts a message."""

import contextlib
import os

from kit import wire
from kit.server import Server, lookup
from kit.stdio import Stdio


class Pipes(Stdio):
    def send(self, message):
        with contextlib.suppress(BlockingIOError, BrokenPipeError):
            os.write(1, wire.encode(message) + b"\n")


os.set_blocking(1, False)
Pipes(Server(lookup)).run()
