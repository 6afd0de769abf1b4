"""The tool takes five minutes, in silence."""

import asyncio

from kit import minutes
from kit.stdio import serve


async def build(call):
    await asyncio.sleep(minutes(5))
    return f"built {call.text}"


serve(build)
