"""`tools/list` has one tool on each page, and an empty last page."""

from kit.server import Server, Tool, lookup
from kit.stdio import Stdio


class Notes(Server):
    def list_tools(self, cursor):
        start = int(cursor or 0)
        page = super().list_tools(None)["tools"][start : start + 1]
        return {"tools": page, "nextCursor": str(start + 1)} if page else {"tools": []}


Stdio(Notes(*(Tool(lookup, name=name) for name in ("notes", "mail", "files")))).run()
