"""An HTTP bridge that starts a server for each session, and gives requests ids of its own."""

import sys

from kit.bridge import Bridge

Bridge(sys.argv[1]).run()
