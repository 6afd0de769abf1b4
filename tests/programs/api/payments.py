"""A payment API in which a refresh token works once. With a certificate, it speaks TLS."""

import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

refreshes = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"path": self.path, "seen": self.headers.get("Authorization")})

    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/token":
            self.answer(200, {"paid": True})
        elif sent["refresh"] == f"r{len(refreshes)}":
            refreshes.append(sent)
            self.answer(200, {"access": "access-token", "refresh": f"r{len(refreshes)}"})
        else:
            self.answer(400, {"error": "invalid_grant"})

    def answer(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Set-Cookie", "visit=cookie-value; Secure")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
if len(sys.argv) > 2:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[2])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
