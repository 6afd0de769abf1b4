"""The server takes two minutes to listen."""

import time

from kit import minutes
from kit.server import Server, lookup
from kit.web import Web

time.sleep(minutes(2))
Web(Server(lookup)).run()
