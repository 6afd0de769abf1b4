"""The first of two overlapping calls to finish empties the buffer, and the second returns
nothing.
"""

from kit.server import query
from kit.stdio import serve

pages = {}


async def render(call):
    pages[call.text] = f"page about {call.text}"
    await query()
    page = pages.get(call.text, "")
    pages.clear()
    return page


serve(render)
