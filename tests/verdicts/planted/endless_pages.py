"""Every page of `tools/list` points to the same next page."""

from kit.server import Server, lookup
from kit.stdio import Stdio


class Notes(Server):
    def list_tools(self, cursor):
        return super().list_tools(cursor) | {"nextCursor": "more"}


Stdio(Notes(lookup)).run()
