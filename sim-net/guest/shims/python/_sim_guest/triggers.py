"""Watches what the program does to files before it has joined a run.

Until then its state is the same in every run, so a fork server can copy it. A change to the
outside world joins the run. A look at it is only noted, so that the server can tell when a cold
start would see something else. Time, entropy, threads and simulated I/O join by themselves.
"""

import _socket
import os
import sys
from collections.abc import Callable
from typing import Any

from . import forking, host
from .patching import replace, replace_function

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_LISTING_EVENTS = {"os.listdir", "os.scandir"}
_CHANGING_EVENTS = {
    *("os.chmod", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink"),
    *("os.truncate", "os.utime", "socket.__new__", "sqlite3.connect"),
}


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not host.is_waiting():
        return
    if event != "open" and event not in _LISTING_EVENTS and event not in _CHANGING_EVENTS:
        return
    if sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
        return  # Code does not change during a sweep, and its cached bytecode does not matter.
    if event in _CHANGING_EVENTS or (event == "open" and arguments[2] & _WRITES):
        host.start()
    else:
        forking.depend_on(arguments[0] or ".", listed=event in _LISTING_EVENTS)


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
