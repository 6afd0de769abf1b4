"""The result has structured content that fits an `outputSchema` with references and a
nullable field.
"""

from kit.server import Tool, lookup, text_result
from kit.stdio import serve

SCHEMA = {
    "type": "object",
    "properties": {"hits": {"type": "integer"}, "next": {"$ref": "#/$defs/cursor"}},
    "required": ["hits", "next"],
    "$defs": {"cursor": {"type": ["string", "null"]}},
}


async def count(call):
    return text_result(await lookup(call), structuredContent={"hits": 3, "next": None})


serve(Tool(count, outputSchema=SCHEMA))
