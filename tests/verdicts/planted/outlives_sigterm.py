"""The server outlives the end of its input, and ignores SIGTERM."""

import signal
import time

from kit.server import lookup
from kit.stdio import serve

signal.signal(signal.SIGTERM, signal.SIG_IGN)
serve(lookup)
while True:
    time.sleep(30)
