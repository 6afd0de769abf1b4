"""After ten seconds the client cancels its call, closes the server and exits with 1."""

import sys

from kit.client import Client
from kit.links import link_to


class Reader(Client):
    timeout = 10


Reader(link_to(sys.argv[1])).run()
