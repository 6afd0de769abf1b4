"""An ordinary client over HTTP."""

import sys

from kit.client import Client
from kit.links import HttpLink

Client(HttpLink(sys.argv[1])).run()
