"""A request that overtakes `notifications/initialized` is refused."""

from kit import INVALID_PARAMS, RpcError
from kit.server import Server, lookup
from kit.web import Web


class Notes(Server):
    async def dispatch(self, method, call):
        if method.startswith("tools/") and not call.session.initialized.is_set():
            raise RpcError(INVALID_PARAMS, "the session is not initialized")
        return await super().dispatch(method, call)


Web(Notes(lookup)).run()
