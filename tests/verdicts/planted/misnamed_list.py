"""The result of `tools/list` calls its list `items`."""

from kit.server import Server, lookup
from kit.stdio import Stdio


class Notes(Server):
    def list_tools(self, cursor):
        return {"items": super().list_tools(cursor)["tools"]}


Stdio(Notes(lookup)).run()
