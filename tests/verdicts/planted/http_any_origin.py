"""A request from any web page is served."""

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    def accepts_origin(self, origin):
        return True


Site(Server(lookup)).run()
