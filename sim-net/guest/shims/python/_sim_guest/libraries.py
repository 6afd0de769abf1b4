"""Finds shared libraries without a child process, which would end the shared start-up."""

import ctypes.util
import re
from pathlib import Path

from .patching import replace

_CACHE = Path("/etc/ld.so.cache")
_find_with_children = ctypes.util.find_library


def _find(name: str) -> str | None:
    """Reads the file that `ldconfig -p` would print."""
    cache = _CACHE.read_bytes().decode("latin-1") if _CACHE.is_file() else ""
    found = re.findall(rf"[\0/](lib{re.escape(name)}\.so((?:\.\d+)*))(?=\0)", cache)
    if not found:
        return _find_with_children(name)
    # The cache also has paths, whose versions may be longer than the names that they stand for.
    newest: str = max(found, key=lambda it: (it[1].count(".") == 1, it[1].zfill(8)))[0]
    return newest


def install() -> None:
    """Replaces `ctypes.util.find_library`."""
    replace(ctypes.util, "find_library", _find)
