"""A session remembers only its latest request's stream, and sends every response there."""

from kit import is_request
from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    async def post(self, session, exchange):
        if is_request(exchange.message):
            session.stream = exchange
        exchange.session = session
        await super().post(session, exchange)

    def send(self, exchange, message):
        super().send(exchange.session.stream, message)


Site(Server(lookup)).run()
