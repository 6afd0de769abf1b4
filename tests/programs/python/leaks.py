"""Prints everything through which the real world could leak into a run."""

import asyncio
import datetime
import os
import random
import secrets
import tempfile
import threading
import time
import uuid


class Named:
    """An object that is hashed by identity."""

    def __init__(self, name: int) -> None:
        self.name = name


async def tasks_in_set_order() -> list[str]:
    """The names of some tasks, as a set yields them."""
    tasks = {asyncio.create_task(asyncio.sleep(0), name=str(name)) for name in range(8)}
    await asyncio.wait(tasks)
    return [task.get_name() for task in tasks]


def threads_in_running_order() -> list[int]:
    """The order in which some threads get to run."""
    order: list[int] = []
    threads = [threading.Thread(target=order.append, args=(name,)) for name in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return order


print("early objects", [thing.name for thing in {Named(name) for name in range(8)}])
print("objects", [thing.name for thing in {Named(name) for name in range(8) if os.getpid()}])
print("strings", list({"a", "b", "c", "d", "e", "f"}))
print("tasks", asyncio.run(tasks_in_set_order()))
print("threads", threads_in_running_order())
print("random", random.random(), random.Random().random(), secrets.token_hex(8))
print("uuid", uuid.uuid4(), uuid.uuid1())
print("time", time.time(), time.monotonic(), time.process_time(), datetime.datetime.now())
print("process", os.getpid(), os.path.basename(tempfile.mkdtemp()))
