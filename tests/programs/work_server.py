"""An MCP server on stdio, or with `--port N` on HTTP, whose tool does blocking work."""

import argparse
import time

import anyio.to_thread

try:
    from mcp.server.mcpserver import MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import FastMCP as Server

server = Server("work")


@server.tool()
async def threaded(label: str = "work") -> str:
    """Does half a second of blocking work in a worker thread."""
    await anyio.to_thread.run_sync(time.sleep, 0.5)
    return f"finished {label}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int)
    port = parser.parse_args().port
    if port is None:
        server.run()
    else:
        import uvicorn

        uvicorn.run(server.streamable_http_app(), port=port)
