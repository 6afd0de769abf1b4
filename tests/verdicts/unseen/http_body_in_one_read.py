"""A request's body is taken from one read, so a body that comes in pieces is cut short."""

from kit import wire
from kit.server import Server, lookup
from kit.web import Web


async def read_body(reader, headers):
    if "content-length" not in headers:
        return await read_whole_body(reader, headers)
    return await reader.read(int(headers["content-length"]))


read_whole_body, wire.read_body = wire.read_body, read_body
Web(Server(lookup)).run()
