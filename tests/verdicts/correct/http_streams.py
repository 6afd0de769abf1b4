"""Each request is answered with an event stream."""

from kit.server import Server, lookup
from kit.web import Web

Web(Server(lookup)).run()
