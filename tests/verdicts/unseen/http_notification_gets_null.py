"""A notification gets status 200 and the body `null`, where 202 and no body belong."""

from kit import is_request
from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    async def post(self, session, exchange):
        if is_request(exchange.message):
            return await super().post(session, exchange)
        session.receive(exchange.message, lambda _: None)
        exchange.reply(200, {"Content-Type": "application/json"}, b"null")


Site(Server(lookup)).run()
