"""Overlapping calls share a variable, and the result changes its case."""

from kit.server import query
from kit.stdio import serve


async def headline(call):
    global title
    title = call.text
    await query()
    return title.upper()


serve(headline)
