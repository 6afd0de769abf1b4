"""A relay to an HTTP server, which exits when its session is lost."""

import sys

from kit.links import HttpLink
from kit.relay import Relay

Relay(HttpLink(sys.argv[1])).run()
