"""A cache ignores its key, so every call gets the first caller's answer."""

from kit.server import lookup
from kit.stdio import serve

cache = {}


async def profile(call):
    if "profile" not in cache:
        cache["profile"] = await lookup(call)
    return cache["profile"]


serve(profile)
