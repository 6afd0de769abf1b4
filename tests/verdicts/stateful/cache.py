"""Settings behind a cache that counts its hits. The racy one rewrites them all."""

from kit.server import STRING, query
from kit.stdio import serve

from . import as_json, lock, reads, writes

stored, cached, hits = {}, None, 0


async def set_value(call):
    global stored, cached
    async with lock:
        changed = stored | {call.arguments["key"]: call.arguments["value"]}
        await query()
        stored, cached = changed, None
    return "stored"


async def get_values(call):
    global cached, hits
    is_hit = cached is not None
    hits += is_hit
    cached = cached if is_hit else dict(stored)
    return as_json(values=cached, from_cache=is_hit, hits=hits)


serve(writes(set_value, {"key": STRING, "value": STRING}), reads(get_values))
