"""Each notification gets an error whose id is null."""

from kit import METHOD_NOT_FOUND, RpcError
from kit.server import Server, lookup
from kit.stdio import Stdio


class Transport(Stdio):
    async def read(self, reader):
        async for message in super().read(reader):
            if "id" not in message:
                self.send(RpcError(METHOD_NOT_FOUND, "no such method").response(None))
            yield message


Transport(Server(lookup)).run()
