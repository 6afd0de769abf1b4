"""A call's deadline is not cleared when it succeeds, so an error follows its result."""

import asyncio

from kit import INTERNAL_ERROR, RpcError
from kit.server import Server, Session, lookup
from kit.stdio import Stdio


class TimedSession(Session):
    async def answer(self, request, send):
        if request["method"] != "tools/call":
            return await super().answer(request, send)
        timed_out = RpcError(INTERNAL_ERROR, "timed out").response(request["id"])
        deadline = asyncio.get_running_loop().call_later(1, send, timed_out)
        try:
            await super().answer(request, send)
        except asyncio.CancelledError:
            deadline.cancel()
            raise


class Notes(Server):
    session_type = TimedSession


Stdio(Notes(lookup)).run()
