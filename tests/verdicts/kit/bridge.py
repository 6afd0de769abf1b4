"""A proxy with HTTP in front: each session gets a stdio server of its own."""

import asyncio

from . import INTERNAL_ERROR, Json, RpcError, Send, cancellation
from .client import Client
from .links import StdioLink
from .server import Call, Server, Session
from .web import Web


class BridgedSession(Session):
    """Declares no capabilities to its server, and passes on none of its notifications."""

    def __init__(self, command: str) -> None:
        super().__init__(Server())
        self.upstream = Client(StdioLink(command))
        self.is_dead = False
        self.opening = asyncio.create_task(self.open())

    async def open(self) -> None:
        await self.upstream.link.open()
        await self.upstream.initialize()

    async def answer(self, request: Json, send: Send) -> None:
        try:
            await asyncio.shield(self.opening)
            if request["method"] == "initialize":
                result = self.server.initialize(Call(self, request["params"], send))
                send({"id": request["id"], "result": result})
            else:
                send(await self.forward(request) | {"id": request["id"]})
        except (TimeoutError, OSError, RpcError) as error:
            send(RpcError(INTERNAL_ERROR, repr(error)).response(request["id"]))
            self.is_dead = True
            self.upstream.spawn(self.upstream.link.close())

    async def forward(self, request: Json) -> Json:
        upstream_id = self.upstream_id(request)
        try:
            return await self.upstream.round_trip(request | {"id": upstream_id})
        except asyncio.CancelledError:
            self.upstream.spawn(self.upstream.link.send(cancellation(upstream_id)))
            raise

    def upstream_id(self, request: Json) -> object:
        return next(self.upstream.ids)

    async def close(self) -> None:
        await super().close()
        await self.upstream.link.close()


class Bridge(Web):
    session_type = BridgedSession

    def __init__(self, command: str) -> None:
        super().__init__(Server())
        self.command = command

    def new_session(self) -> Session:
        return self.session_type(self.command)

    def find_session(self, session_id: str | None) -> Session | None:
        session = super().find_session(session_id)
        # A 404 makes the client start a new session, and so a new server.
        return None if isinstance(session, BridgedSession) and session.is_dead else session
