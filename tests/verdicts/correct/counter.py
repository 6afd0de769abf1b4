"""A tool that is not read-only numbers its calls."""

import itertools

from kit.server import Tool, query
from kit.stdio import serve

numbers = itertools.count(1)


async def record(call):
    await query()
    return f"entry {next(numbers)}: {call.text}"


serve(Tool(record, annotations={}))
