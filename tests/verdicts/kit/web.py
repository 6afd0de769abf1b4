"""A server's side of Streamable HTTP, on the loopback port in `PORT`, or else 8000."""

import asyncio
import contextlib
import json
import os
import uuid
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import urlsplit

from . import Json, wire
from .server import Server, Session


@dataclass
class Exchange:
    """One HTTP request, and the means to answer it."""

    method: str
    path: str
    headers: wire.Headers
    body: bytes
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    reply_headers: wire.Headers = field(default_factory=dict)
    has_replied: bool = False
    is_streaming: bool = False

    @property
    def message(self) -> Json:
        return dict(json.loads(self.body)) if self.body else {}

    @property
    def is_call(self) -> bool:
        return self.message.get("method") == "tools/call"

    def write(self, data: bytes) -> None:
        if not self.writer.is_closing():
            self.writer.write(data)

    def write_head(self, status: int, headers: wire.Headers) -> None:
        self.has_replied = True
        first_line = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"
        self.write(wire.encode_head(first_line, self.reply_headers | headers))

    def reply(self, status: int, headers: wire.Headers | None = None, body: bytes = b"") -> None:
        self.write_head(status, {"Content-Length": str(len(body))} | (headers or {}))
        self.write(body)

    def reply_json(self, message: Json) -> None:
        self.reply(200, {"Content-Type": "application/json"}, wire.encode(message))

    def stream(self, data: bytes = b"") -> None:
        """Adds to the event stream, which the first use opens."""
        if not self.has_replied:
            self.is_streaming = True
            headers = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
            self.write_head(200, headers)
        if data:
            self.write(b"%x\r\n%b\r\n" % (len(data), data))

    async def flush(self) -> None:
        """Waits until the reply is on its way. Raises `ConnectionError` if the client has gone."""
        if self.reader.at_eof():
            raise ConnectionResetError
        await self.writer.drain()


class Web:
    """Keeps sessions, answers each request with an event stream, and has no standalone stream."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.sessions: dict[str, Session] = {}

    def run(self) -> None:
        asyncio.run(self.serve())

    async def serve(self) -> None:
        port = int(os.environ.get("PORT", "8000"))
        listener = await asyncio.start_server(self.serve_connection, "127.0.0.1", port)
        await listener.serve_forever()

    async def serve_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            while not writer.is_closing():
                (method, path, _), headers = await wire.read_head(reader)
                body = await wire.read_body(reader, headers)
                exchange = Exchange(method, path, headers, body, reader, writer)
                await self.route(exchange)
                if exchange.is_streaming:
                    exchange.write(b"0\r\n\r\n")
                if "close" in (headers.get("connection"), exchange.reply_headers.get("Connection")):
                    return

    async def route(self, exchange: Exchange) -> None:
        if not self.accepts_origin(exchange.headers.get("origin")):
            exchange.reply(403)
        elif exchange.message.get("method") == "initialize":
            await self.post(self.open_session(exchange), exchange)
        elif not self.accepts_version(exchange.headers.get("mcp-protocol-version")):
            exchange.reply(400)
        elif not (session := self.find_session(exchange.headers.get("mcp-session-id"))):
            exchange.reply(404 if "mcp-session-id" in exchange.headers else 400)
        elif exchange.method == "POST":
            await self.post(session, exchange)
        elif exchange.method == "DELETE":
            await self.delete(session, exchange)
        else:
            await self.get(session, exchange)

    def accepts_origin(self, origin: str | None) -> bool:
        return origin is None or urlsplit(origin).hostname in ("localhost", "127.0.0.1")

    def accepts_version(self, version: str | None) -> bool:
        return version is None or version in self.server.versions

    def open_session(self, exchange: Exchange) -> Session:
        session_id = exchange.reply_headers["Mcp-Session-Id"] = uuid.uuid4().hex
        self.sessions[session_id] = self.new_session()
        return self.sessions[session_id]

    def new_session(self) -> Session:
        return self.server.open_session()

    def find_session(self, session_id: str | None) -> Session | None:
        return self.sessions.get(session_id or "")

    async def post(self, session: Session, exchange: Exchange) -> None:
        work = session.receive(exchange.message, lambda message: self.send(exchange, message))
        if work is None:
            exchange.reply(202)
            return
        await asyncio.gather(work, return_exceptions=True)
        # A cancelled request has no response, so its stream may be empty.
        exchange.stream()

    def send(self, exchange: Exchange, message: Json) -> None:
        exchange.stream(b"data: %b\n\n" % wire.encode(message))

    async def get(self, session: Session, exchange: Exchange) -> None:
        exchange.reply(405, {"Allow": "POST, DELETE"})

    async def delete(self, session: Session, exchange: Exchange) -> None:
        self.sessions.pop(exchange.headers.get("mcp-session-id", ""), None)
        exchange.reply(200)
        await session.close()
