"""The channel to the host. PROTOCOL.md describes its messages."""

import gc
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from os import _exit, read, write
from typing import Any, NoReturn

from . import forking, stacks

Message = dict[str, Any]

CHANNEL = int(os.environ.pop("SIM_GUEST_FD"))
_SERVES_FORKS = os.environ.pop("SIM_GUEST_FORK", None) is not None
# What a library is told before the run is joined. A fork server serves only the runs that agree.
EPOCH = int(os.environ.pop("SIM_GUEST_EPOCH", 0))
_PID = int(os.environ.pop("SIM_GUEST_PID", 0))
# The host is told what ended the shared start-up once this many modules have been loaded after it.
_MANY_MODULES = 150
# Bound now, so that a test which mocks `json` does not cut the channel.
_encode = json.JSONEncoder(separators=(",", ":")).encode
_decode = json.JSONDecoder().decode


@dataclass(frozen=True)
class Start:
    """What the host says about this run."""

    now: int
    epoch: int
    seed: str
    pid: int
    host: str


before_start: list[Callable[[], None]] = []
on_start: list[Callable[[Start], None]] = []
_start: Start | None = None
_waiting = True
_has_told_pid = False
_early_end: tuple[int, Message] | None = None
_outbox: list[str] = []
_inbox = bytearray()


def is_waiting() -> bool:
    """Whether all that the program has done so far is the same in every run."""
    return _waiting


def is_loading_library() -> bool:
    """Whether an installed package is being imported, and no run has been joined yet.

    Libraries make keys, read the clock and print warnings as they load. If each of those joined
    the run, no import could be shared.
    """
    return _waiting and "-packages/" in (stacks.file_being_imported() or "")


def pid() -> int:
    """The id of this process."""
    global _has_told_pid
    if not is_loading_library():
        return start().pid
    _has_told_pid = True
    return _PID


def is_joining() -> bool:
    """Whether `start` is under way. Python's own after-fork handlers run at that moment."""
    return not _waiting and _start is None


def start() -> Start:
    """Joins a run, on the first call. This is the point from which a fork server forks."""
    global _start, _waiting, _early_end
    if is_joining():
        raise RuntimeError("the run was needed while the program was still joining it")
    if _start is None:
        _waiting = False
        (name, stack), is_cold = stacks.current_call(), forking.has_open_file()
        shared_modules = 0 if is_cold else len(sys.modules)
        _early_end = (shared_modules, {"call": name, "stack": stack, "file_open": is_cold})
        for prepare in before_start:
            prepare()
        gc.freeze()
        if _SERVES_FORKS:
            forking.serve(CHANNEL, knows_pid=_has_told_pid)
        os.set_inheritable(CHANNEL, False)
        said = _receive()
        _start = Start(said["now"], said["epoch"], said["seed"], said["pid"], said["host"])
        notify("hello", release=f"{sys.hexversion >> 24}.{sys.hexversion >> 16 & 0xFF}")
        os.environ.update(said["env"])
        for callback in on_start:
            callback(_start)
    return _start


def notify(op: str, **fields: object) -> None:
    """Queues a notice, which goes out with the next call."""
    start()
    _outbox.append(_encode({"op": op, **fields}) + "\n")


def call(op: str, **fields: object) -> Message:
    """Sends a call and returns its reply."""
    notify(op, **fields)
    _flush()
    return _receive()


def leave(op: str, **fields: object) -> NoReturn:
    """Sends a last notice and ends the process."""
    notify(op, **fields)
    _flush()
    _exit(0)


def unsupported(what: str, advice: str) -> NoReturn:
    """Ends the run, because the program did something that cannot be simulated."""
    leave("unsupported", what=what, advice=advice)


def _flush() -> None:
    global _early_end
    if _early_end is not None and len(sys.modules) >= _early_end[0] + _MANY_MODULES:
        notify("unshared", **_early_end[1])
        _early_end = None
    pending = memoryview("".join(_outbox).encode())
    _outbox.clear()
    try:
        while pending:
            pending = pending[write(CHANNEL, pending) :]
    except OSError:
        _exit(1)


def _receive() -> Message:
    while not _inbox.endswith(b"\n"):
        try:
            chunk = read(CHANNEL, 1 << 17)
        except OSError:
            chunk = b""
        if not chunk:
            _exit(1)
        _inbox.extend(chunk)
    message: Message = _decode(_inbox.decode())
    _inbox.clear()
    return message
