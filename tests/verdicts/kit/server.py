"""What a server does with messages, on any transport."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from . import INVALID_PARAMS, METHOD_NOT_FOUND, VERSIONS, Json, RpcError, Send, cancellation

STRING = {"type": "string"}


@dataclass
class Call:
    """A request that is being served."""

    session: "Session"
    params: Json
    send: Send

    @property
    def arguments(self) -> Json:
        return dict(self.params.get("arguments", {}))

    @property
    def text(self) -> str:
        return str(self.arguments["text"])

    def log(self, data: str) -> None:
        if self.session.log_level in ("debug", "info"):
            params = {"level": "info", "data": data}
            self.send({"method": "notifications/message", "params": params})

    async def ask(self, method: str, params: Json) -> Json:
        """Sends a request to the client, and waits a minute for its result."""
        await asyncio.wait_for(self.session.initialized.wait(), 60)
        question_id = next(self.session.question_ids)
        answer = self.session.questions[question_id] = asyncio.Future()
        self.send({"id": question_id, "method": method, "params": params})
        try:
            response = await asyncio.wait_for(answer, 60)
        finally:
            if self.session.questions.pop(question_id, None):
                self.send(cancellation(question_id))
        if "error" in response:
            raise RuntimeError(f"the client refused {method}")
        return dict(response["result"])


Handler = Callable[[Call], Awaitable[str | Json]]


class Tool:
    """A read-only tool, which by default takes one string, `text`."""

    def __init__(
        self,
        handler: Handler,
        required: Json | None = None,
        optional: Json | None = None,
        **listing: object,
    ) -> None:
        required = {"text": STRING} if required is None else required
        properties = required | (optional or {})
        self.handler = handler
        self.listing: Json = {
            "name": handler.__name__,
            "inputSchema": {"type": "object", "properties": properties, "required": [*required]},
            "annotations": {"readOnlyHint": True},
            **listing,
        }


def text_result(text: str, **fields: object) -> Json:
    return {"content": [{"type": "text", "text": text}], **fields}


async def query() -> None:
    """Stands for a round trip to a database."""
    await asyncio.sleep(0.1)


async def lookup(call: Call) -> str:
    """A correct tool."""
    await query()
    return f"notes on {call.text}"


class Session:
    """The state of one client."""

    def __init__(self, server: "Server") -> None:
        self.server = server
        self.capabilities: Json = {}
        self.log_level = "info"
        self.initialized = asyncio.Event()
        self.running: dict[object, asyncio.Task[None]] = {}
        self.questions: dict[object, asyncio.Future[Json]] = {}
        self.question_ids = itertools.count(1)

    def receive(self, message: Json, send: Send) -> Awaitable[None] | None:
        """Acts on a message. For a request, returns the work that answers it."""
        if "method" not in message:
            question = self.questions.pop(message.get("id"), None)
            if question and not question.done():
                question.set_result(message)
        elif "id" in message:
            task = self.running[message["id"]] = asyncio.create_task(self.answer(message, send))
            task.add_done_callback(lambda _: self.running.pop(message["id"], None))
            return task
        elif message["method"] == "notifications/initialized":
            self.initialized.set()
        elif message["method"] == "notifications/cancelled":
            self.cancel(message["params"].get("requestId"))
        return None

    def cancel(self, request_id: object) -> None:
        if task := self.running.get(request_id):
            task.cancel()

    async def answer(self, request: Json, send: Send) -> None:
        call = Call(self, request.get("params", {}), send)
        try:
            result = await self.server.dispatch(request["method"], call)
        except RpcError as error:
            send(error.response(request["id"]))
        else:
            send({"id": request["id"], "result": result})

    async def close(self) -> None:
        for task in self.running.values():
            task.cancel()


class Server:
    """Serves tools. An exception in one becomes a tool error, as in the official SDKs."""

    versions: tuple[str, ...] = VERSIONS
    session_type = Session

    def __init__(self, *tools: Tool | Handler) -> None:
        listed = [tool if isinstance(tool, Tool) else Tool(tool) for tool in tools]
        self.tools = {tool.listing["name"]: tool for tool in listed}

    def open_session(self) -> Session:
        return self.session_type(self)

    async def dispatch(self, method: str, call: Call) -> Json:
        match method:
            case "initialize":
                return self.initialize(call)
            case "ping":
                return {}
            case "logging/setLevel":
                call.session.log_level = call.params["level"]
                return {}
            case "tools/list":
                return self.list_tools(call.params.get("cursor"))
            case "tools/call":
                return await self.call_tool(call)
        raise RpcError(METHOD_NOT_FOUND, f"no method {method}")

    def initialize(self, call: Call) -> Json:
        call.session.capabilities = call.params["capabilities"]
        offered = call.params["protocolVersion"]
        return {
            "protocolVersion": offered if offered in self.versions else self.versions[0],
            "capabilities": {"tools": {}, "logging": {}},
            "serverInfo": {"name": "notes", "version": "1"},
        }

    def list_tools(self, cursor: str | None) -> Json:
        return {"tools": [tool.listing for tool in self.tools.values()]}

    async def call_tool(self, call: Call) -> Json:
        if call.params.get("name") not in self.tools:
            raise RpcError(INVALID_PARAMS, "no such tool")
        try:
            result = await self.tools[call.params["name"]].handler(call)
        except RpcError:
            raise
        except Exception as error:
            return text_result(f"{type(error).__name__}: {error}", isError=True)
        return text_result(result) if isinstance(result, str) else result
