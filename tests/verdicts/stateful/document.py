"""Optimistic locking, which refuses the loser. The racy one ignores the version."""

from kit.server import query
from kit.stdio import serve

from . import IS_RACY, as_json, reads, writes

version, lines = 0, []


async def append_line(call):
    global version, lines
    seen, changed = version, [*lines, call.text]
    await query()
    if version != seen and not IS_RACY:
        return as_json(saved=False, reason="version conflict")
    version, lines = seen + 1, changed
    return as_json(saved=True, version=version)


async def read_document(call):
    return "\n".join([f"version {version}", *lines])


serve(writes(append_line), reads(read_document))
