"""The mean of no words is written as `NaN`, which is not JSON."""

import math

from kit.server import lookup, text_result
from kit.stdio import serve


async def word_length(call):
    lengths = [len(word) for word in call.text.split()]
    mean = sum(lengths) / len(lengths) if lengths else math.nan
    return text_result(await lookup(call), structuredContent={"mean": mean})


serve(word_length)
