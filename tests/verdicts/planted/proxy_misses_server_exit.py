"""When its server dies, the proxy leaves the waiting calls unanswered."""

import sys

from kit.links import link_to
from kit.relay import Relay

proxy = Relay(link_to(sys.argv[1]))
proxy.link.on_end = lambda: None
proxy.run()
