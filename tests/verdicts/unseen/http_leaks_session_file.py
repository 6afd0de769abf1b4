"""Each session opens a transcript, which stays open after DELETE has ended the session."""

import tempfile

from kit.server import Server, lookup
from kit.web import Web

transcripts = {}


class Site(Web):
    def new_session(self):
        session = super().new_session()
        transcripts[session] = tempfile.TemporaryFile()
        return session

    async def post(self, session, exchange):
        transcripts[session].write(exchange.body)
        await super().post(session, exchange)


Site(Server(lookup)).run()
