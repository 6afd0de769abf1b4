"""The result of `initialize` has no `serverInfo`."""

from kit.server import Server, lookup
from kit.stdio import Stdio


class Notes(Server):
    def initialize(self, call):
        result = super().initialize(call)
        del result["serverInfo"]
        return result


Stdio(Notes(lookup)).run()
