"""The proxy gives requests ids of its own, and leaves the client's id in each cancel."""

import itertools
import sys

from kit import is_request
from kit.links import link_to
from kit.relay import Relay

numbers = itertools.count(1)
client_ids = {}


class Proxy(Relay):
    async def to_server(self, message):
        if is_request(message):
            own_id = f"relay-{next(numbers)}"
            client_ids[own_id] = message["id"]
            message = message | {"id": own_id}
        await super().to_server(message)

    def from_server(self, message):
        if "method" not in message:
            message = message | {"id": client_ids.pop(message.get("id"), None)}
        super().from_server(message)

    def fail(self, request_id, reason):
        super().fail(client_ids.pop(request_id, request_id), reason)


Proxy(link_to(sys.argv[1])).run()
