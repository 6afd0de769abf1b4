"""The tool is meant to show the latest searches, other calls' among them."""

from kit.server import query
from kit.stdio import serve

searches = []


async def recent(call):
    await query()
    searches.append(call.text)
    return ", ".join(searches[-3:])


serve(recent)
