import asyncio
import errno
import http.server
import select
import socket
import struct
import threading
import unittest
import urllib.request


class Network(unittest.TestCase):
    def connected(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            client = socket.create_connection(("localhost", listener.getsockname()[1]))
            server, address = listener.accept()
        self.assertEqual(address, client.getsockname())
        self.addCleanup(client.close)
        self.addCleanup(server.close)
        return client, server

    def test_half_close(self):
        client, server = self.connected()
        client.sendall(b"question")
        client.shutdown(socket.SHUT_WR)
        self.assertEqual(server.recv(1, socket.MSG_PEEK), b"q")
        with server.makefile("rb") as reader:
            self.assertEqual(reader.read(), b"question")
        server.send(b"!")
        self.assertEqual(client.recv(9), b"!")

    def test_a_reader_that_stops_blocks_the_writer(self):
        client, _ = self.connected()
        client.settimeout(30)
        self.assertRaises(TimeoutError, client.sendall, bytes(16 << 20))
        self.assertEqual(select.select([client], [client], [], 1), ([], [], []))

    def test_reset(self):
        client, server = self.connected()
        server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        server.close()
        self.assertRaises(ConnectionResetError, client.recv, 1)
        self.assertRaises(ConnectionError, client.send, b"x")

    def test_refusal_and_a_port_in_use(self):
        with socket.socket() as client:
            self.assertEqual(client.connect_ex(("127.0.0.1", 9)), errno.ECONNREFUSED)
        with socket.create_server(("", 8000)), self.assertRaises(OSError) as raised:
            socket.create_server(("", 8000))
        self.assertEqual(raised.exception.errno, errno.EADDRINUSE)

    def test_a_copy_keeps_the_connection_open(self):
        client, server = self.connected()
        with client.dup() as copy:
            client.close()
            copy.send(b"x")
        self.assertEqual((server.recv(1), server.recv(1)), (b"x", b""))

    def test_asyncio_moves_more_than_the_buffers_hold(self):
        async def count(reader, writer):
            writer.write(b"%d" % len(await reader.read()))
            writer.close()

        async def main():
            async with await asyncio.start_server(count, None, 8001):
                reader, writer = await asyncio.open_connection(socket.gethostname(), 8001)
                writer.write(bytes(5_000_000))
                await writer.drain()
                writer.write_eof()
                answer = await reader.read()
                writer.close()
                return answer

        self.assertEqual(asyncio.run(main()), b"5000000")

    def test_threaded_http(self):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(self.path.encode())

        with http.server.ThreadingHTTPServer(("localhost", 8002), Handler) as server:
            threading.Thread(target=server.serve_forever).start()
            self.addCleanup(server.shutdown)
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open("http://localhost:8002/path") as response:
                self.assertEqual(response.read(), b"/path")
            server.shutdown()
