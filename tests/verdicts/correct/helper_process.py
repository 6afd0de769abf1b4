"""The server keeps a helper process, which ends when the server closes its input."""

import subprocess
import sys

from kit.server import lookup
from kit.stdio import serve

command = [sys.executable, "-c", "import sys; sys.stdin.read()"]
with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL):
    serve(lookup)
