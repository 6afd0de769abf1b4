"""Joins a run as soon as the program touches the outside world.

Until then its state is the same in every run, so a fork server can copy it. Joining too early
only costs speed. Time, entropy, threads and simulated I/O join by themselves.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from . import host
from .patching import replace, replace_function

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_READING_EVENTS = {"os.listdir", "os.scandir"}
_WRITING_EVENTS = {
    *("os.chmod", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink"),
    *("os.truncate", "os.utime", "socket.__new__", "sqlite3.connect"),
}
_CODE = (".py", ".pyc", ".so", ".zip")
_SYSTEM = ("/etc", "/proc", "/sys", "/usr/lib", "/usr/share", "/System")
_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (*_SYSTEM, *sys.path)
    if folder.endswith("-packages") or folder in _SYSTEM or "/lib/python" in folder
)
_ignoring = False


@contextmanager
def ignored() -> Iterator[None]:
    """Lets the shim read the program's code, whatever its file is called."""
    global _ignoring
    _ignoring = True
    try:
        yield
    finally:
        _ignoring = False


def _is_constant(path: object) -> bool:
    """Whether `path` is code or part of the installation, which no run changes."""
    if _ignoring:
        return True
    if not isinstance(path, (str, os.PathLike)):
        return isinstance(path, int)
    name = str(path)
    return name.endswith(_CODE) or name.startswith(_INSTALLED) or name in sys.path


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not host.is_waiting():
        return
    if event == "open":
        writes = bool(arguments[2] & _WRITES)
    elif event in _READING_EVENTS or event in _WRITING_EVENTS:
        writes = event in _WRITING_EVENTS
    else:
        return
    by_importer = sys._getframe(1).f_code.co_filename.startswith("<frozen importlib")
    if not by_importer and (writes or not _is_constant(arguments[0])):
        host.start()


def _watching_path(function: Callable[..., object]) -> Callable[..., object]:
    def watching(path: object, *arguments: object, **options: object) -> object:
        if host.is_waiting() and not _is_constant(path):
            host.start()
        return function(path, *arguments, **options)

    return watching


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
    for name in ("stat", "access"):
        replace_function(os, name, _watching_path(getattr(os, name)))
    replace_function(os, "pipe", _joining(os.pipe))
    sys.addaudithook(_audit)
