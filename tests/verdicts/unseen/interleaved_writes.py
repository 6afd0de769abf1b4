"""Long messages are written in pieces without a lock, so two that overlap are mixed."""

import asyncio

from kit import wire
from kit.server import Server, lookup
from kit.stdio import Stdio

PIECE = 8192
writes = set()


async def report(call):
    return await lookup(call) + 3000 * " and so on"


async def write(data):
    for start in range(0, len(data), PIECE):
        wire.write_output(data[start : start + PIECE])
        await asyncio.sleep(0.01)


class Pipes(Stdio):
    def send(self, message):
        task = asyncio.create_task(write(wire.encode(message) + b"\n"))
        writes.add(task)
        task.add_done_callback(writes.discard)

    async def finish(self, session):
        await super().finish(session)
        await asyncio.gather(*writes)


Pipes(Server(report)).run()
