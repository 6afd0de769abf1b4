"""Process ids, groups and signals to other processes. No simulated id reaches the real system."""

import os
from collections.abc import Callable
from signal import Signals

from . import host, signals, streams
from .patching import replace_function

# Children that have not been waited for. The system keeps their ids even after they have ended.
unreaped: dict[int, int] = {}


def _describe(pid: int, group: int | None = None) -> host.Message:
    reply = host.call("process", pid=pid or host.start().pid, group=group)
    if "error" in reply:
        raise streams.error_named(reply["error"])
    return reply


def _group_of(pid: int) -> int:
    try:
        group: int = _describe(pid)["group"]
    except ProcessLookupError:
        if pid not in unreaped:
            raise
        return unreaped[pid]
    return group


def set_group(pid: int, group: int) -> None:
    """`os.setpgid`."""
    _describe(pid, group or pid or host.start().pid)


def adopt(pid: int, group: int | None) -> None:
    """Notes a new child, and moves it to `group` if one is given."""
    if group is not None:
        set_group(pid, group)
    unreaped[pid] = _group_of(pid)


def _kill(pid: int, number: int) -> None:
    reply = host.call("kill", pid=pid, signal=Signals(number).name if number else None)
    if reply.get("caller"):
        signals.send_to_self(number)
    elif "error" in reply and pid not in unreaped and -pid not in unreaped.values():
        raise streams.error_named(reply["error"])


def install() -> None:
    """Replaces the calls that take or give a process id. A session is taken to be one group."""
    replacements: dict[str, Callable[..., object]] = {
        "getpid": host.pid,
        "getppid": lambda: _describe(0)["parent"],
        "getpgid": _group_of,
        "getpgrp": lambda: _group_of(0),
        "getsid": _group_of,
        "setpgid": set_group,
        "setpgrp": lambda: set_group(0, 0),
        "setsid": lambda: set_group(0, 0),
        "kill": _kill,
        "killpg": lambda group, number: _kill(-group, number),
    }
    for name, function in replacements.items():
        replace_function(os, name, function)
