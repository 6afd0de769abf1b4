"""The server behind a probed client or proxy. Usage: upstream.py MODE [--http]"""

import asyncio
import os
import sys

from kit import INTERNAL_ERROR, Json, RpcError, wire
from kit.server import Call, Server, Session, Tool, lookup, text_result
from kit.stdio import Stdio
from kit.web import Exchange, Web

MODE = sys.argv[1]
POLLS = 6
QUESTIONS: dict[str, tuple[str, Json]] = {
    "sampling": ("sampling/createMessage", {"messages": [], "maxTokens": 20}),
    "roots": ("roots/list", {}),
    "elicitation": (
        "elicitation/create",
        {"message": "Go on?", "requestedSchema": {"type": "object", "properties": {}}},
    ),
}


class Notes(Server):
    def __init__(self) -> None:
        super().__init__(Tool(self.lookup))
        self.lock = asyncio.Lock()
        self.calls = 0

    async def dispatch(self, method: str, call: Call) -> Json:
        if MODE == "slow-list" and method == "tools/list":
            await asyncio.sleep(1)
        return await super().dispatch(method, call)

    async def lookup(self, call: Call) -> str:
        self.calls += 1
        match MODE:
            case "questions":
                for capability in call.session.capabilities:
                    await call.ask(*QUESTIONS[capability])
            case "logs":
                call.log("working")
                print("." * 200_000, file=sys.stderr)
            case "large-result":
                return "." * 300_000
            case "dies":
                os._exit(1)
            case "tool-error":
                raise LookupError("no such notes")
            case "rpc-error":
                raise RpcError(INTERNAL_ERROR, "the database is down")
            case "second-handshake":
                await call.session.initialized.wait()
            case "first-call-blocks":
                async with self.lock:
                    await asyncio.sleep(3600 if self.calls == 1 else 0)
        return await lookup(call)


class Site(Web):
    has_struck = False

    async def post(self, session: Session, exchange: Exchange) -> None:
        if not exchange.is_call or self.has_struck:
            return await super().post(session, exchange)
        self.has_struck = True
        match MODE:
            case "503" | "429":
                exchange.reply(int(MODE), {"Retry-After": "1"})
            case "lost-session" | "second-handshake":
                self.sessions.clear()
                exchange.reply(404)
            case "polling":
                self.polled_id = exchange.message["id"]
                exchange.stream(b"id: 1\nretry: 50\ndata:\n\n")
            case "dies":
                exchange.stream()
                await super().post(session, exchange)
            case _:
                await super().post(session, exchange)

    def send(self, exchange: Exchange, message: Json) -> None:
        if MODE == "json":
            exchange.reply_json(message)
        else:
            super().send(exchange, message)

    async def get(self, session: Session, exchange: Exchange) -> None:
        event_id = int(exchange.headers["last-event-id"]) + 1
        response = {"id": self.polled_id, "result": text_result("at last")}
        data = wire.encode(response) if event_id == POLLS else b""
        exchange.stream(b"id: %d\ndata: %b\n\n" % (event_id, data))


if "--http" in sys.argv:
    Site(Notes()).run()
else:
    Stdio(Notes()).run()
