"""Logs in, and makes one call with the Python SDK."""

import asyncio
import sys
import time
import webbrowser
from urllib.parse import parse_qs, urlsplit

import httpx
from mcp import ClientSession
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientMetadata


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def main(url):
    answers = asyncio.Queue()

    async def callback(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        query = parse_qs(urlsplit(head.split()[1].decode()).query)
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()
        answers.put_nowait((query["code"][0], query["state"][0]))

    async def redirect(page):
        await asyncio.to_thread(webbrowser.open, page)

    await asyncio.start_server(callback, "127.0.0.1", 8976)
    metadata = OAuthClientMetadata(redirect_uris=["http://127.0.0.1:8976/callback"])
    auth = OAuthClientProvider(url, metadata, Storage(), redirect, answers.get)
    async with (
        httpx.AsyncClient(auth=auth, timeout=60) as http,
        streamable_http_client(url, http_client=http) as (read, write, _),
        ClientSession(read, write) as session,
    ):
        await session.initialize()
        await asyncio.sleep(0.2)
        start = time.monotonic()
        await session.call_tool("echo", {"nonce": "a"})
        print(f"the call took {time.monotonic() - start:.0f} s")


asyncio.run(main(sys.argv[1]))
