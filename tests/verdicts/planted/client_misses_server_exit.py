"""When its server dies, the client waits for ever."""

import sys

from kit.client import Client
from kit.links import link_to


class Reader(Client):
    timeout = None

    def fail_waiting(self):
        pass


Reader(link_to(sys.argv[1])).run()
