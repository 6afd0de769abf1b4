"""Calls a server's tools, and judges the results."""

import asyncio
import itertools
import json

from kit import Json, cancellation
from kit.client import Client

from .subject import Subject, demand

TYPES: dict[str, type] = {"integer": int, "string": str}


class Tools:
    """By convention, a result repeats the arguments of its own call and of no other."""

    def __init__(self, subject: Subject, client: Client, listed: list[Json]) -> None:
        self.exempt = subject.program.exempt
        self.client = client
        self.listed = listed
        self.numbers = itertools.count(7001)
        self.sent: set[str] = set()

    @classmethod
    async def of(cls, subject: Subject, client: Client | None = None) -> "Tools":
        client = client or await subject.connect()
        pages = [await client.request("tools/list", {})]
        while "nextCursor" in pages[-1]:
            demand(len(pages) < 100, "the list has no last page")
            pages.append(await client.request("tools/list", {"cursor": pages[-1]["nextCursor"]}))
        demand(all("tools" in page for page in pages), "the list has no `tools`")
        return cls(subject, client, [tool for page in pages for tool in page["tools"]])

    def value(self, schema: Json, suffix: str) -> object:
        number = next(self.numbers)
        if "enum" in schema:
            return schema["enum"][number % len(schema["enum"])]
        return number if schema["type"] == "integer" else f"topic{number}{suffix}"

    def params(self, tool: Json, suffix: str = "", optional: bool = False) -> Json:
        schema = tool["inputSchema"]
        names = schema["properties"] if optional else schema["required"]
        arguments = {name: self.value(schema["properties"][name], suffix) for name in names}
        return {"name": tool["name"], "arguments": arguments}

    async def call(self, tool: Json, suffix: str = "", optional: bool = False) -> None:
        params = self.params(tool, suffix, optional)
        own = str(params["arguments"][tool["inputSchema"]["required"][0]]).lower()
        self.sent.add(own)
        response = await asyncio.wait_for(self.start(params)[1], self.client.timeout)
        result, shown = response.get("result", {}), json.dumps(response)[:120]
        if "error" in response or result.get("isError"):
            demand("success" in self.exempt, f"the call failed: {shown}")
            return
        demand(isinstance(result.get("content"), list), f"no list of content: {shown}")
        for name, schema in tool.get("outputSchema", {}).get("properties", {}).items():
            expected = TYPES.get(schema.get("type"), object)
            demand(isinstance(result["structuredContent"][name], expected), f"{name} is mistyped")
        text = " ".join(block.get("text", "") for block in result["content"]).lower()
        demand("echo" in self.exempt or own in text, f"the result lacks {own[:20]}: {shown}")
        # A random id may hold any digits, but not as a whole word.
        foreign = (self.sent - {own}) & {word.strip(",") for word in text.split()}
        demand("privacy" in self.exempt or not foreign, f"the result has {foreign}")

    async def call_each(self, suffix: str = "", optional: bool = False) -> None:
        for tool in self.listed:
            await self.call(tool, suffix, optional)

    def start(self, params: Json) -> tuple[object, asyncio.Task[Json]]:
        """The id of a new call, and the task that waits for its response."""
        request = {"id": next(self.client.ids), "method": "tools/call", "params": params}
        task = asyncio.create_task(self.client.round_trip(request))
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return request["id"], task

    async def begin(self, params: Json) -> tuple[object, asyncio.Task[Json]]:
        """Like `start`, but returns once the server is at work on the call."""
        started = self.start(params)
        await asyncio.sleep(0.01)
        await self.client.request("ping", {})
        return started

    async def cancel(self, request_id: object) -> None:
        await self.client.notify(cancellation(request_id))
