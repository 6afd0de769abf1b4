"""A stdio client that hangs when its server dies, unless its last argument is `fixed`."""

import json
import subprocess
import sys
import threading

server = subprocess.Popen(sys.argv[1], shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def send(**message):
    server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    server.stdin.flush()


def request(request_id, method, **params):
    send(id=request_id, method=method, params=params)
    for message in map(json.loads, server.stdout):
        if message.get("method") == "ping":
            send(id=message["id"], result={})
        elif message.get("id") == request_id:
            return
    if "fixed" in sys.argv:
        sys.exit("the server has gone")
    threading.Event().wait()


about = {"name": "reader", "version": "1"}
request(1, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=about)
send(method="notifications/initialized")
request(2, "tools/call", name="define", arguments={"word": "tide"})
server.stdin.close()
server.wait()
