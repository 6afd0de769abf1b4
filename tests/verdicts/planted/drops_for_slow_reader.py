"""While the client does not read, a full queue drops messages, responses among them."""

import asyncio
import contextlib
import queue
import threading

from kit import wire
from kit.server import Server
from kit.stdio import Stdio

outbox = queue.Queue(maxsize=200)


def write_outbox():
    while True:
        wire.write_output(outbox.get())
        outbox.task_done()


class Transport(Stdio):
    def send(self, message):
        with contextlib.suppress(queue.Full):
            outbox.put_nowait(wire.encode(message) + b"\n")


async def index(call):
    for batch in range(20):
        for _ in range(25):
            call.log(f"batch {batch} " + "." * 1000)
        await asyncio.sleep(0.02)
    return call.text


threading.Thread(target=write_outbox, daemon=True).start()
Transport(Server(index)).run()
outbox.join()
