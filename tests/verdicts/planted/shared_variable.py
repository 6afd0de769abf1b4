"""The last of three tools keeps its argument in a variable that all calls share."""

from kit.server import lookup, query
from kit.stdio import serve


async def status(call):
    return f"all is well with {call.text}"


async def search(call):
    global topic
    topic = call.text
    await query()
    return f"hits for {topic}"


serve(status, lookup, search)
