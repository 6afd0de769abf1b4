"""Shows the public bugs without the simulator: confirm.py call|reconnect|stream|task COMMAND...

It is a real MCP and authorization server on loopback, or for `task` a real client.
"""

import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit
from urllib.request import urlopen

MODE, COMMAND = sys.argv[1], sys.argv[2:]
live, refreshes, methods, lock = set(), [], [], threading.Lock()
ABOUT = {"name": "confirm", "version": "1"}


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, value=None, **headers):
        self.send_response(status)
        for name, text in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), text)
        self.end_headers()
        self.wfile.write(b"" if value is None else json.dumps(value).encode())

    def is_admitted(self, method):
        with lock:
            is_first_call = method == "tools/call" and method not in methods
            is_reconnect = method in ("initialize", "GET") and methods[-1:] == ["DELETE"]
            if {"call": is_first_call, "reconnect": is_reconnect}.get(MODE):
                live.difference_update([token for token in live if token.startswith("Bearer")])
            methods.append(method)
            if self.headers.get("Authorization") in live:
                return True
        self.answer(401, WWW_Authenticate="Bearer")
        return False

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        if "oauth-protected-resource" in self.path:
            self.answer(200, {"resource": ORIGIN + "/mcp", "authorization_servers": [ORIGIN]})
        elif "oauth-authorization-server" in self.path:
            urls = {f"{name}_endpoint": f"{ORIGIN}/{name}" for name in ENDPOINTS}
            offers = {"response_types_supported": ["code"], "issuer": ORIGIN}
            self.answer(200, {**urls, **offers, "code_challenge_methods_supported": ["S256"]})
        elif self.path.startswith("/authorization"):
            fields = urlencode({"code": "code", "state": query.get("state", "")})
            self.answer(302, Location=f"{query['redirect_uri']}?{fields}")
        elif self.is_admitted("GET"):
            time.sleep(5 if MODE == "stream" else 0)
            self.answer(405)

    def do_DELETE(self):
        if self.is_admitted("DELETE"):
            self.answer(200)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/registration":
            return self.answer(201, {**json.loads(body), "client_id": "client"})
        if self.path == "/token":
            return self.grant(dict(parse_qsl(body)).get("refresh_token"))
        message = json.loads(body)
        if self.is_admitted(message["method"]):
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "content": []}
            result |= {"serverInfo": ABOUT, "tools": [{"name": "echo", "inputSchema": SCHEMA}]}
            reply = {"jsonrpc": "2.0", "id": message.get("id"), "result": result}
            self.answer(*((200, reply) if "id" in message else (202,)), Mcp_Session_Id="session")

    def grant(self, spent):
        time.sleep(0.2)
        with lock:
            refreshes.extend(filter(None, [spent]))
            if spent and spent not in live:
                return self.answer(400, {"error": "invalid_grant"})
            access, refresh = os.urandom(8).hex(), os.urandom(8).hex()
            live.discard(spent)
            live.update([f"Bearer {access}", refresh])
        self.answer(200, {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"})

    def log_message(self, *_):
        pass


def wait_twice():
    server = subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def send(method, params, **number):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **number}
        print(json.dumps(message), file=server.stdin, flush=True)

    offer = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": ABOUT}
    send("initialize", offer, id=0)
    server.stdout.readline()
    send("notifications/initialized", {})
    send("tools/call", {"name": "report", "arguments": {}, "task": {}}, id=1)
    task = json.loads(server.stdout.readline())["result"]["task"]["taskId"]
    for number in (2, 3):
        send("tasks/result", {"taskId": task}, id=number)
    threading.Timer(10, server.kill).start()
    print(sum("result" in json.loads(line) for line in server.stdout), "of 2 waiters were answered")


ENDPOINTS, SCHEMA = ("authorization", "token", "registration"), {"type": "object"}
if MODE.startswith("http"):
    urlopen(MODE)  # As the browser.
elif MODE == "task":
    wait_twice()
else:
    web = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    ORIGIN = f"http://127.0.0.1:{web.server_port}"
    threading.Thread(target=web.serve_forever, daemon=True).start()
    subprocess.run(
        [*COMMAND, ORIGIN + "/mcp"], env={**os.environ, "BROWSER": "./browser"}, check=False
    )
    print(f"{len(refreshes)} refreshes with {len(set(refreshes))} token")
