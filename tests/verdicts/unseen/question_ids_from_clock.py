"""A request to the client has the time in seconds for its id, so two at once lose an answer."""

import time

from kit.server import Server, lookup
from kit.stdio import Stdio


async def search(call):
    await call.ask("ping", {})
    return await lookup(call)


class Notes(Server):
    def open_session(self):
        session = super().open_session()
        session.question_ids = iter(lambda: int(time.time()), None)
        return session


Stdio(Notes(search)).run()
