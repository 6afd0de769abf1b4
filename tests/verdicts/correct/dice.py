"""The result is a small random number, which may equal another call's argument."""

import random

from kit.server import Tool, query
from kit.stdio import serve


async def roll(call):
    await query()
    return str(random.randint(1, call.arguments["sides"]))


serve(Tool(roll, required={"sides": {"type": "integer", "minimum": 1}}))
