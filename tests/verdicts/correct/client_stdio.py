"""An ordinary client over stdio."""

import sys

from kit.client import Client
from kit.links import StdioLink

Client(StdioLink(sys.argv[1])).run()
