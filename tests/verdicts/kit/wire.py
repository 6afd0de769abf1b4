"""Framing: lines of JSON, HTTP/1.1 and event streams."""

import asyncio
import contextlib
import json
import os
import re
import sys
from collections.abc import AsyncIterator

from . import Json

Headers = dict[str, str]


def encode(message: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}).encode()


async def standard_input(limit: int) -> asyncio.StreamReader:
    reader = asyncio.StreamReader(limit)
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    return reader


def write_output(data: bytes) -> None:
    """Writes all of `data` to standard output, unless its reader has gone."""
    with contextlib.suppress(BrokenPipeError):
        while data:
            data = data[os.write(1, data) :]


async def read_messages(reader: asyncio.StreamReader) -> AsyncIterator[Json]:
    """The message on each line. A line that the writer did not finish is no message."""
    while (line := await reader.readline()).endswith(b"\n"):
        yield json.loads(line)


def encode_head(first_line: str, headers: Headers) -> bytes:
    lines = [first_line, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode()


async def read_head(reader: asyncio.StreamReader) -> tuple[list[str], Headers]:
    """The words of the first line, and the headers by their names in lower case."""
    first_line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    fields = (line.split(":", 1) for line in lines)
    return first_line.split(), {name.lower(): value.strip() for name, value in fields}


async def read_chunks(reader: asyncio.StreamReader, headers: Headers) -> AsyncIterator[bytes]:
    if headers.get("transfer-encoding") != "chunked":
        yield await reader.readexactly(int(headers.get("content-length", 0)))
        return
    while size := int((await reader.readuntil(b"\r\n")).split(b";")[0], 16):
        yield (await reader.readexactly(size + 2))[:-2]
    await reader.readuntil(b"\r\n")


async def read_body(reader: asyncio.StreamReader, headers: Headers) -> bytes:
    return b"".join([chunk async for chunk in read_chunks(reader, headers)])


async def read_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[dict[str, str]]:
    """The fields of each event."""
    rest = b""
    async for chunk in chunks:
        *blocks, rest = re.split(rb"\r?\n\r?\n", rest + chunk)
        for block in blocks:
            event: dict[str, str] = {}
            for line in block.splitlines():
                name, _, value = line.decode().partition(":")
                earlier = event["data"] + "\n" if name == "data" and name in event else ""
                event[name] = earlier + value.removeprefix(" ")
            yield event
