"""The work runs in threads, which a cancel cannot stop."""

import asyncio
import time

from kit.stdio import serve


def read_notes(topic):
    time.sleep(0.1)
    return f"notes on {topic}"


async def search(call):
    return await asyncio.to_thread(read_notes, call.text)


serve(search)
