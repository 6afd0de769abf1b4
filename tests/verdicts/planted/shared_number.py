"""A tool whose only argument is a number keeps it in a shared variable."""

from kit.server import Tool, query
from kit.stdio import serve


async def order(call):
    global number
    number = call.arguments["number"]
    await query()
    return f"order {number} has shipped"


serve(Tool(order, required={"number": {"type": "integer", "minimum": 1}}))
