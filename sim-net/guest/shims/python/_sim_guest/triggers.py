"""Watches what the program does to files. The host is told of each file that it changes.

Until the program has joined a run, its state is the same in every run, so a fork server can copy
it. A change to the outside world joins the run. A look at it is only noted, so that the server can
tell when a cold start would see something else. Time, entropy, threads and simulated I/O join by
themselves.
"""

import _socket
import os
import sys
from collections.abc import Callable
from typing import Any

from . import forking, host
from .patching import replace, replace_function

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_LOOKING_EVENTS = {"open", "os.listdir", "os.scandir"}
_EVENTS_WITH_TARGETS = {"os.link", "os.rename", "os.symlink"}
_CHANGING_EVENTS = {
    *("os.chmod", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink"),
    *("os.truncate", "os.utime", "socket.__new__", "sqlite3.connect"),
}

# The paths that the host has been told about.
_changed: set[object] = {":memory:", ""}


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    changes = event in _CHANGING_EVENTS or (event == "open" and arguments[2] & _WRITES)
    if not changes and not (host.is_waiting() and event in _LOOKING_EVENTS):
        return
    if sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
        return  # Code does not change during a sweep, and its cached bytecode does not matter.
    if not changes:
        forking.depend_on(arguments[0] or ".", listed=event != "open")
        return
    if host.is_waiting():
        host.start()
    path = arguments[1 if event in _EVENTS_WITH_TARGETS else 0]
    if isinstance(path, (str, bytes, os.PathLike)) and os.fspath(path) not in _changed:
        _changed.add(os.fspath(path))
        host.notify("changed", path=os.fsencode(os.path.abspath(path)).decode(errors="replace"))


def _noting_path(function: Callable[..., object]) -> Callable[..., object]:
    def noting(path: Any, *arguments: object, **options: object) -> object:
        if host.is_waiting():
            forking.depend_on(path, listed=False)
        return function(path, *arguments, **options)

    return noting


def _joining(function: Callable[..., object]) -> Callable[..., object]:
    def joining(*arguments: object, **options: object) -> object:
        host.start()
        return function(*arguments, **options)

    return joining


def install() -> None:
    """Starts watching files, and the variable that names the run's scratch folder."""
    environment = type(os.environ)
    look_up = environment.__getitem__

    def look_up_in_run(variables: Any, name: str) -> object:
        if name in ("TMPDIR", b"TMPDIR"):
            host.start()
        return look_up(variables, name)

    replace(environment, "__getitem__", look_up_in_run)
    for name in ("stat", "lstat", "access"):
        replace_function(os, name, _noting_path(getattr(os, name)))
    replace_function(os, "pipe", _joining(os.pipe))
    replace_function(_socket, "socketpair", _joining(_socket.socketpair))
    sys.addaudithook(_audit)
