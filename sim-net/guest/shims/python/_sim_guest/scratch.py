"""Keeps the real path of the run's scratch folder, which is random, from the program.

The program knows the folder by a path that starts at a descriptor. Resolving links would give
the real one, so the links on the way pass for folders.
"""

import os
import tempfile
from os import getcwd, lstat, readlink, stat
from typing import Any

from . import host
from .patching import replace, replace_function

_FIXED = "/proc/self/fd/4"
_LINKS = ("/proc/self", _FIXED, b"/proc/self", _FIXED.encode())
_search_for_folder = vars(tempfile)["_get_default_tempdir"]


def holds(path: Any) -> bool:
    """Whether `path` is in the folder, which a fork server does not have."""
    return isinstance(path, (str, bytes, os.PathLike)) and os.fsdecode(path).startswith(_FIXED)


def _default_folder() -> object:
    """`tempfile` tries a folder out by writing to it, which would end the shared start-up."""
    is_early = host.is_loading_library() and "TMPDIR" not in list(os.environ)
    return f"{_FIXED}/tmp" if is_early else _search_for_folder()


def _lstat(path: Any, **options: Any) -> os.stat_result:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    return (stat if name in _LINKS else lstat)(path, **options)


def _getcwd() -> str:
    folder, real = getcwd(), readlink(_FIXED)
    return _FIXED + folder.removeprefix(real) if folder.startswith(real + "/") else folder


def install() -> None:
    """Replaces the calls that would give the real path away."""
    if os.path.isdir(_FIXED):
        replace(tempfile, "_get_default_tempdir", _default_folder)
        replace_function(os, "lstat", _lstat)
        replace_function(os, "getcwd", _getcwd)
        replace_function(os, "getcwdb", lambda: os.fsencode(_getcwd()))
