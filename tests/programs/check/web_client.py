"""A correct MCP client on HTTP, without an SDK. Tests plant mistakes in copies of it."""

import itertools
import json
import sys
import urllib.request

REVISION = "2025-06-18"
headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
ids = itertools.count(1)


def send(method, message=None):
    body = message and json.dumps({"jsonrpc": "2.0", **message}).encode()
    request = urllib.request.Request(sys.argv[1], body, headers, method=method)
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


def read(response):
    if response.headers.get_content_type() == "application/json":
        return json.load(response)
    while line := response.readline():
        if line.startswith(b"data:") and "result" in (message := json.loads(line[5:])):
            return message
    sys.exit("the stream ended without an answer")


def ask(method, params):
    with send("POST", {"id": next(ids), "method": method, "params": params}) as response:
        if session := response.headers["Mcp-Session-Id"]:
            headers.update({"Mcp-Session-Id": session, "MCP-Protocol-Version": REVISION})
        return read(response)["result"]


about = {"name": "web", "version": "1"}
ask("initialize", {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": about})
send("POST", {"method": "notifications/initialized"}).close()
print(ask("tools/call", {"name": "anything", "arguments": {}}))
send("DELETE").close()
