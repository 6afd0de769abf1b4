"""The proxy holds a stream's messages until the response, so the server's questions never come."""

import json
import sys

from kit.links import HttpLink
from kit.relay import Relay


class Http(HttpLink):
    def deliver(self, data, progress):
        progress.held = [*getattr(progress, "held", []), data]
        if "method" not in json.loads(data):
            for held in progress.held:
                super().deliver(held, progress)


Relay(Http(sys.argv[1])).run()
