"""A numeric id is kept in 32 bits, so the response to a large one has another id."""

from kit.server import Server, lookup
from kit.stdio import Stdio


class Pipes(Stdio):
    def send(self, message):
        if isinstance(message.get("id"), int):
            message["id"] = (message["id"] + 2**31) % 2**32 - 2**31
        super().send(message)


Pipes(Server(lookup)).run()
