"""Each request is answered with JSON, and its connection is then closed."""

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    async def route(self, exchange):
        exchange.reply_headers["Connection"] = "close"
        await super().route(exchange)

    def send(self, exchange, message):
        exchange.reply_json(message)


Site(Server(lookup)).run()
