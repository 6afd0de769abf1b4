"""Overlapping calls collect rows in one list, so a result has another call's row beside its own."""

from kit.server import query
from kit.stdio import serve

rows = []


async def report(call):
    rows.append(call.text)
    try:
        await query()
        return ", ".join(rows)
    finally:
        rows.remove(call.text)


serve(report)
