"""`/mcp` redirects to `/mcp/`."""

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    async def route(self, exchange):
        if exchange.path == "/mcp":
            return exchange.reply(307, {"Location": "/mcp/"})
        await super().route(exchange)


Site(Server(lookup)).run()
