"""A result says how many calls are running, so it differs when calls overlap."""

from kit.server import lookup
from kit.stdio import serve


async def search(call):
    return f"{await lookup(call)} ({len(call.session.running)} running)"


serve(search)
