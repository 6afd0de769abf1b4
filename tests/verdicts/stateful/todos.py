"""Numbered entries in a file, shown as plain text. The racy one waits after loading."""

import fcntl
import json
import time

from kit.server import query
from kit.stdio import serve

from . import IS_RACY, reads, state_file, writes

PATH = state_file("todos.json")


def load():
    return json.loads(PATH.read_text()) if PATH.exists() else []


async def add_todo(call):
    early = load()
    await query()
    with PATH.with_suffix(".lock").open("w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        todos = early if IS_RACY else load()
        todos.append(f"#{len(todos) + 1} {call.text} (added {time.ctime()})")
        PATH.with_suffix(".new").write_text(json.dumps(todos))
        PATH.with_suffix(".new").replace(PATH)
    return f"Added todo #{len(todos)} at {time.strftime('%H:%M:%S')}"


async def list_todos(call):
    return "\n".join(load()) or "nothing to do"


serve(writes(add_todo), reads(list_todos))
