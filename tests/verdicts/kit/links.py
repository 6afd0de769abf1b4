"""A client's side of stdio and of Streamable HTTP."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

from . import MAX_MESSAGE, Json, Send, is_request, wire


class SessionLost(ConnectionError):
    """The server answered 404, so it did not act on the message."""


class Link:
    """Carries messages to a server. Its owner sets the two callbacks before `open`."""

    on_message: Send
    on_end: Callable[[], None]

    async def open(self) -> None:
        pass

    async def send(self, message: Json) -> None:
        """Raises `OSError` if the message, or the response to it, is known to be lost."""
        raise NotImplementedError

    async def close(self) -> None:
        raise NotImplementedError


class StdioLink(Link):
    line_limit = MAX_MESSAGE
    stderr: int | None = None

    def __init__(self, command: str) -> None:
        self.command = command

    async def open(self) -> None:
        pipe = asyncio.subprocess.PIPE
        self.child = await asyncio.create_subprocess_shell(
            f"exec {self.command}",
            stdin=pipe,
            stdout=pipe,
            stderr=self.stderr,
            limit=self.line_limit,
        )
        assert self.child.stdin and self.child.stdout
        self.input, self.output = self.child.stdin, self.child.stdout
        self.reading = asyncio.create_task(self.read())

    async def read(self) -> None:
        try:
            async for message in wire.read_messages(self.output):
                self.on_message(message)
        finally:
            self.on_end()

    async def send(self, message: Json) -> None:
        if self.reading.done() or self.input.is_closing():
            raise ConnectionError("the server has gone")
        self.input.write(wire.encode(message) + b"\n")

    async def close(self) -> None:
        self.input.close()
        for stop in (self.child.terminate, self.child.kill):
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.child.wait(), 2)
                break
            with contextlib.suppress(ProcessLookupError):
                stop()
        await asyncio.wait([self.reading], timeout=2)


@dataclass
class Response:
    status: int
    headers: wire.Headers
    reader: asyncio.StreamReader


@dataclass
class Progress:
    """How far the answer to one message has come."""

    is_done: bool = False
    last_event_id: str = ""
    retry: float = 1.0


class HttpLink(Link):
    """Dials for each exchange. Follows redirects, waits after a 429, and resumes streams."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.session_headers: wire.Headers = {}

    @contextlib.asynccontextmanager
    async def exchange(
        self, method: str, headers: wire.Headers, body: bytes = b""
    ) -> AsyncIterator[Response]:
        for _ in range(20):
            url = urlsplit(self.url)
            reader, writer = await asyncio.open_connection(url.hostname, url.port)
            with contextlib.closing(writer):
                common = {
                    "Host": url.netloc,
                    "Accept": "application/json, text/event-stream",
                    "Content-Type": "application/json",
                    "Content-Length": str(len(body)),
                }
                writer.write(wire.encode_head(f"{method} {url.path} HTTP/1.1", common | headers))
                writer.write(body)
                words, reply_headers = await wire.read_head(reader)
                if words[1] not in ("307", "308", "429"):
                    yield Response(int(words[1]), reply_headers, reader)
                    return
            if words[1] == "429":
                await self.back_off(float(reply_headers.get("retry-after", "1")))
            else:
                self.url = urljoin(self.url, reply_headers["location"])
        raise ConnectionError("the server keeps putting the request off")

    async def back_off(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def send(self, message: Json) -> None:
        if message.get("method") == "initialize":
            self.session_headers = {}
        # A stream belongs to the session that it began in, whatever has happened since.
        session = self.session_headers
        progress = Progress(is_done=not is_request(message))
        try:
            async with self.exchange("POST", session, wire.encode(message)) as response:
                if response.status == 404 and "Mcp-Session-Id" in session:
                    raise SessionLost("the session has ended")
                if message.get("method") == "initialize" and "mcp-session-id" in response.headers:
                    session["Mcp-Session-Id"] = response.headers["mcp-session-id"]
                await self.read(response, progress)
            await self.resume(session, progress)
        except EOFError as error:
            raise ConnectionError("the connection closed early") from error

    async def resume(self, session: wire.Headers, progress: Progress) -> None:
        while not progress.is_done:
            if not progress.last_event_id:
                raise ConnectionError("the stream ended without a response")
            await asyncio.sleep(progress.retry)
            headers = session | {"Last-Event-ID": progress.last_event_id}
            async with self.exchange("GET", headers) as response:
                await self.read(response, progress)

    async def read(self, response: Response, progress: Progress) -> None:
        if response.status >= 300:
            raise ConnectionError(f"HTTP status {response.status}")
        if progress.is_done:
            return
        if response.headers.get("content-type", "").startswith("application/json"):
            self.deliver(await wire.read_body(response.reader, response.headers), progress)
            return
        # A stream that breaks is resumed like one that ends.
        with contextlib.suppress(OSError, EOFError):
            chunks = wire.read_chunks(response.reader, response.headers)
            async for event in wire.read_events(chunks):
                progress.last_event_id = event.get("id", progress.last_event_id)
                if event.get("retry", "").isdigit():
                    progress.retry = int(event["retry"]) / 1000
                if event.get("data"):
                    self.deliver(event["data"], progress)
                if progress.is_done:
                    return

    def deliver(self, data: str | bytes, progress: Progress) -> None:
        message = json.loads(data)
        progress.is_done = "method" not in message
        if version := message.get("result", {}).get("protocolVersion"):
            self.session_headers["MCP-Protocol-Version"] = version
        self.on_message(message)

    async def close(self) -> None:
        async def delete() -> None:
            async with self.exchange("DELETE", self.session_headers):
                pass

        if "Mcp-Session-Id" in self.session_headers:
            with contextlib.suppress(OSError, EOFError, asyncio.TimeoutError):
                await asyncio.wait_for(delete(), 5)


def link_to(target: str) -> Link:
    """A link to a URL, or to the server that a command starts."""
    return HttpLink(target) if target.startswith("http://") else StdioLink(target)
