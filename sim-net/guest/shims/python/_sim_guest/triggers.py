"""Watches what the program does to files. The host is asked before each file is changed.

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

from . import forking, host, scratch
from .patching import replace, replace_function

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_LOOKING_EVENTS = {"open", "os.listdir", "os.scandir"}
_EVENTS_WITH_TARGETS = {"os.link", "os.symlink"}
_NO_DATABASE_CHANGE = (":memory:", "mode=memory", "mode=ro")
_CHANGING_EVENTS = {
    *("os.chmod", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink"),
    *("os.truncate", "os.utime", "socket.__new__", "sqlite3.connect"),
}

# The paths that the host has been told about.
_changed: set[str] = set()


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    changes = event in _CHANGING_EVENTS or (event == "open" and arguments[2] & _WRITES)
    if not changes and not (host.is_waiting() and event in _LOOKING_EVENTS):
        return
    if sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
        return  # Code does not change during a sweep, and its cached bytecode does not matter.
    if event == "socket.__new__" and host.is_loading_library():
        return  # It joins the run when it is used.
    if not changes:
        _look_at(arguments[0] or ".", listed=event != "open")
        return
    if host.is_waiting():
        host.start()
    for path in _changed_paths(event, arguments):
        if path not in _changed:
            _changed.add(path)
            host.call("change", path=os.fsencode(path).decode(errors="replace"))


def _look_at(path: Any, *, listed: bool) -> None:
    if scratch.holds(path):
        host.start()
    else:
        forking.depend_on(path, listed=listed)


def _changed_paths(event: str, arguments: tuple[Any, ...]) -> list[str]:
    names = arguments[:2] if event == "os.rename" else [arguments[event in _EVENTS_WITH_TARGETS]]
    paths = [os.fsdecode(name) for name in names if isinstance(name, (str, bytes, os.PathLike))]
    if event == "sqlite3.connect":
        paths = [path for path in paths if not any(word in path for word in _NO_DATABASE_CHANGE)]
        paths = [path.removeprefix("file:") for path in paths]
    # `shutil.rmtree` names each file relative to an open folder.
    if event in ("os.remove", "os.rmdir") and os.path.isdir(
        folder := f"/proc/self/fd/{arguments[1]}"
    ):
        paths = [os.path.join(os.readlink(folder), path) for path in paths]
    exists_already = os.path.isdir if event == "os.mkdir" else lambda _: False
    return [os.path.abspath(path) for path in paths if path and not exists_already(path)]


def _noting_path(function: Callable[..., object]) -> Callable[..., object]:
    def noting(path: Any, *arguments: object, **options: object) -> object:
        if host.is_waiting():
            _look_at(path, listed=False)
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
