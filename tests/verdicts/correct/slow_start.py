"""The server takes two minutes to start."""

import time

from kit import minutes
from kit.server import lookup
from kit.stdio import serve

time.sleep(minutes(2))
serve(lookup)
