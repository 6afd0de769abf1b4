"""Progress comes from a timer that runs to 100% even when the call has been answered."""

import asyncio

from kit.server import lookup
from kit.stdio import serve


async def search(call):
    token = call.params.get("_meta", {}).get("progressToken")
    if token is not None:
        for step in range(1, 11):
            params = {"progressToken": token, "progress": 10 * step, "total": 100}
            message = {"method": "notifications/progress", "params": params}
            asyncio.get_running_loop().call_later(0.04 * step, call.send, message)
    return await lookup(call)


serve(search)
