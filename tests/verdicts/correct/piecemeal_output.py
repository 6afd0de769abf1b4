"""Each message is written as raw UTF-8 in three pieces, which may split a character."""

import json

from kit import wire
from kit.server import Server, lookup
from kit.stdio import Stdio


class Transport(Stdio):
    def send(self, message):
        line = json.dumps({**message, "jsonrpc": "2.0"}, ensure_ascii=False).encode()
        for piece in (line[: len(line) // 2], line[len(line) // 2 :], b"\n"):
            wire.write_output(piece)


Transport(Server(lookup)).run()
