"""Past five calls in a second, the tool reports an error that says when to try again."""

import collections
import time

from kit.server import lookup, text_result
from kit.stdio import serve

starts = collections.deque(maxlen=5)


async def search(call):
    if len(starts) == 5 and time.monotonic() - starts[0] < 1:
        return text_result("rate limit reached: try again in 1 s", isError=True)
    starts.append(time.monotonic())
    return await lookup(call)


serve(search)
