"""The server starts a helper process, and leaves it running when it exits."""

import subprocess
import sys

from kit.server import lookup
from kit.stdio import serve

QUIET = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(86400)"], **QUIET)
serve(lookup)
