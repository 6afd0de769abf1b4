"""A stdio server that dies when a running call is cancelled, unless its argument is `fixed`."""

import asyncio
import json
import sys

WORD = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
TOOLS = [{"name": "define", "inputSchema": WORD, "annotations": {"readOnlyHint": True}}]
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "words", "version": "1"},
    },
    "ping": {},
    "tools/list": {"tools": TOOLS},
}
running = {}


async def answer(request):
    outcome = {"error": {"code": -32601, "message": "no such method"}}
    if request["method"] == "tools/call":
        await asyncio.sleep(0.2)
        text = request["params"]["arguments"]["word"] + " is a word"
        outcome = {"result": {"content": [{"type": "text", "text": text}]}}
    elif request["method"] in RESULTS:
        outcome = {"result": RESULTS[request["method"]]}
    del running[request["id"]]
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)


async def main():
    reader = asyncio.StreamReader(limit=1 << 27)
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    while line := await reader.readline():
        message = json.loads(line)
        if "id" in message:
            running[message["id"]] = asyncio.create_task(answer(message))
        elif message["method"] == "notifications/cancelled":
            if task := running.pop(message["params"]["requestId"], None):
                task.cancel()
                assert "fixed" in sys.argv, "a running call was cancelled"
    await asyncio.gather(*running.values())


asyncio.run(main())
