"""After one client vanishes during a call, every later call fails."""

from kit import INTERNAL_ERROR, RpcError
from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    is_aborted = False

    async def post(self, session, exchange):
        if not exchange.is_call:
            return await super().post(session, exchange)
        if self.is_aborted:
            error = RpcError(INTERNAL_ERROR, "the transaction is aborted")
            return exchange.reply_json(error.response(exchange.message["id"]))
        await super().post(session, exchange)
        try:
            await exchange.flush()
        except ConnectionError:
            self.is_aborted = True


Site(Server(lookup)).run()
