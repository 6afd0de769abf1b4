"""The server takes half a second to tidy up after the end of its input."""

import time

from kit.server import lookup
from kit.stdio import serve

serve(lookup)
time.sleep(0.5)
