"""The server speaks only 2024-11-05."""

from kit.server import Server, lookup
from kit.stdio import Stdio


class Notes(Server):
    versions = ("2024-11-05",)


Stdio(Notes(lookup)).run()
