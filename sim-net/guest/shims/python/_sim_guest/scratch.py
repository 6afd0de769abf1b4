"""Keeps the real path of the run's scratch folder, which is random, from the program.

The program knows the folder by a path that starts at a descriptor. Resolving links would give
the real one, so the links on the way pass for folders.
"""

import os
from os import getcwd, lstat, readlink, stat
from typing import Any

from .patching import replace_function

_FIXED = "/proc/self/fd/4"
_LINKS = ("/proc/self", _FIXED, b"/proc/self", _FIXED.encode())


def _lstat(path: Any, **options: Any) -> os.stat_result:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    return (stat if name in _LINKS else lstat)(path, **options)


def _getcwd() -> str:
    folder, real = getcwd(), readlink(_FIXED)
    return _FIXED + folder.removeprefix(real) if folder.startswith(real + "/") else folder


def install() -> None:
    """Replaces the calls that would give the real path away."""
    if os.path.isdir(_FIXED):
        replace_function(os, "lstat", _lstat)
        replace_function(os, "getcwd", _getcwd)
        replace_function(os, "getcwdb", lambda: os.fsencode(_getcwd()))
