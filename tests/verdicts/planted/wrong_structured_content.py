"""`structuredContent` has a string where the tool's `outputSchema` promises an integer."""

from kit.server import Tool, lookup, text_result
from kit.stdio import serve

SCHEMA = {"type": "object", "properties": {"hits": {"type": "integer"}}, "required": ["hits"]}


async def count(call):
    return text_result(await lookup(call), structuredContent={"hits": "3"})


serve(Tool(count, outputSchema=SCHEMA))
