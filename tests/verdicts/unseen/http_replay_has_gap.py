"""Events are stored only if they can be written, so a resumed stream lacks what it missed."""

import asyncio
import uuid

from kit import wire
from kit.server import Server, lookup
from kit.web import Web

streams = {}


class Site(Web):
    async def post(self, session, exchange):
        exchange.name, exchange.events, exchange.ended = uuid.uuid4().hex, [], asyncio.Event()
        if exchange.is_call:
            streams[session, exchange.name] = exchange
            self.emit(exchange, b"")
        await super().post(session, exchange)
        exchange.ended.set()

    def send(self, exchange, message):
        self.emit(exchange, wire.encode(message))

    def emit(self, exchange, data):
        if exchange.reader.at_eof() or exchange.writer.is_closing():
            return
        event_id = f"{exchange.name}-{len(exchange.events)}".encode()
        exchange.events.append(b"id: %b\ndata: %b\n\n" % (event_id, data))
        exchange.stream(exchange.events[-1])

    async def get(self, session, exchange):
        name, _, index = exchange.headers.get("last-event-id", "").partition("-")
        if not (original := streams.get((session, name))):
            return await super().get(session, exchange)
        exchange.stream()
        await original.ended.wait()
        exchange.stream(b"".join(original.events[int(index) + 1 :]))


Site(Server(lookup)).run()
