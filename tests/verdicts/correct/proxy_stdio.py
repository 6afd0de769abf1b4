"""An ordinary relay to a stdio server."""

import sys

from kit.links import StdioLink
from kit.relay import Relay

Relay(StdioLink(sys.argv[1])).run()
