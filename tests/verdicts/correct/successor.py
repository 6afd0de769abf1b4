"""The result names the next number too, which may be another call's argument."""

from kit.server import Tool, query
from kit.stdio import serve


async def chapter(call):
    await query()
    number = call.arguments["number"]
    return f"chapter {number} is followed by chapter {number + 1}"


serve(Tool(chapter, required={"number": {"type": "integer"}}))
