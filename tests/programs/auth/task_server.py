"""A server of the Python SDK whose one tool runs as a task."""

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

server = Server("reports")
server.experimental.enable_tasks()


@server.list_tools()
async def list_tools():
    return [
        types.Tool(
            name="report",
            inputSchema={"type": "object"},
            annotations=types.ToolAnnotations(readOnlyHint=True),
            execution=types.ToolExecution(taskSupport="required"),
        )
    ]


@server.call_tool()
async def call_tool(name, arguments):
    async def work(task):
        await anyio.sleep(1)
        return types.CallToolResult(content=[types.TextContent(type="text", text="done")])

    return await server.request_context.experimental.run_task(work)


async def main():
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


anyio.run(main)
