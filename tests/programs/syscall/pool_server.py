"""A stdio server on the official SDK, whose tool runs in a pool of processes."""

import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from mcp.server.fastmcp import FastMCP
from mcp.types import ToolAnnotations

server = FastMCP("pool")
pool = ProcessPoolExecutor(2, multiprocessing.get_context("fork"))
# A fork must come before the SDK starts its threads.
pool.submit(int).result()


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
async def shout(text: str) -> str:
    return await asyncio.get_running_loop().run_in_executor(pool, str.upper, text)


server.run()
