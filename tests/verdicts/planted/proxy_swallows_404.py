"""When its session is lost, the proxy logs the 404 and tells the caller nothing."""

import sys

from kit.links import HttpLink, SessionLost
from kit.relay import Relay


class Http(HttpLink):
    async def send(self, message):
        try:
            await super().send(message)
        except SessionLost as error:
            print(error, file=sys.stderr)


Relay(Http(sys.argv[1])).run()
