"""Runs as a guest on a Python that was never tried. Two runs must print the same."""

import asyncio
import datetime
import os
import random
import subprocess
import sys
import threading
import time
import uuid

HOUR = 3600


def expect(holds: object, what: str) -> None:
    """Ends the test unless `holds`. An `assert` could be turned off."""
    if not holds:
        sys.exit(what)


async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Serves one line."""
    writer.write(await reader.readline())
    writer.close()


async def main() -> None:
    """Uses timers, sockets, threads and children from an event loop."""
    before = time.time()
    await asyncio.sleep(HOUR)
    expect(abs(time.time() - before - HOUR) < 1, "the clock is not virtual")

    server = await asyncio.start_server(echo, "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    writer.write(b"socket\n")
    expect(await reader.read() == b"socket\n", "a socket does not work")

    print((await asyncio.to_thread(threading.current_thread)).name)

    pipe = subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-c", "print(input())", stdin=pipe, stdout=pipe
    )
    expect((await child.communicate(b"child\n"))[0] == b"child\n", "a child does not work")


asyncio.run(main())
expect(datetime.date.today() == datetime.datetime.now().date(), "the date is not virtual")
print(datetime.datetime.now(), time.monotonic(), os.getpid(), random.random(), uuid.uuid4())
print([hash(object_) for object_ in (type("Plain", (), {})(), threading.Event())])
print("self-test passed")
