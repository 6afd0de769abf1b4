"""`http_client.py URL TOOL` connects to an MCP server, calls the tool and prints its result."""

import asyncio
import sys

from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client


async def main(url: str, tool: str) -> None:
    """Makes one call."""
    async with streamable_http_client(url) as streams, ClientSession(*streams[:2]) as session:
        await session.initialize()
        result = await session.call_tool(tool, {})
        print(result.model_dump_json(exclude_none=True))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:3]))
