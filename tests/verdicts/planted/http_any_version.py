"""A request that names an unknown revision is served."""

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    def accepts_version(self, version):
        return True


Site(Server(lookup)).run()
