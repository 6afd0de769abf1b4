"""A correct MCP server on stdio, without an SDK. Tests plant mistakes in copies of it."""

import asyncio
import json
import sys

WORD = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
TOOLS = [
    {"name": "define", "inputSchema": WORD, "annotations": {"readOnlyHint": True}},
    {"name": "add", "inputSchema": WORD},
    {"name": "purge", "inputSchema": WORD},
]
running = {}
added = []


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(content, *, is_error=False):
    return {"result": {"content": [{"type": "text", "text": content}], "isError": is_error}}


async def call(name, arguments):
    word = arguments["word"]
    if name == "define":
        await asyncio.sleep(0.2)
        return text(f"{word} is a word")
    if name == "add":
        added.append(word)
        return text("the notebook is full", is_error=True) if added[1:] else text("added")
    return text("purged") if word == "please" else text("say please", is_error=True)


async def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
        return {"result": {"protocolVersion": params["protocolVersion"], **about}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method == "tools/call":
        return await call(params["name"], params["arguments"])
    if method == "ping":
        return {"result": {}}
    return {"error": {"code": -32601, "message": "no such method"}}


async def serve(request):
    send({"id": request["id"], **await answer(request["method"], request.get("params"))})


def receive(message):
    if "id" in message:
        task = running[message["id"]] = asyncio.create_task(serve(message))
        task.add_done_callback(lambda _: running.pop(message["id"], None))
    elif message["method"] == "notifications/cancelled":
        task = running.get(message["params"]["requestId"])
        if task is not None:
            task.cancel()


async def main():
    reader = asyncio.StreamReader(limit=1 << 26)
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    while chunk := await reader.readline():
        for line in chunk.splitlines():
            receive(json.loads(line))


print("notes is ready", file=sys.stderr)
asyncio.run(main())
