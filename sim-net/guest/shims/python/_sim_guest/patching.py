"""Ways to replace parts of the standard library."""

import ctypes
import gc
import os
from collections.abc import Callable
from typing import Any


class Unbound:
    """A function that, like the built-in one it stands for, is no method when put in a class."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.__wrapped__ = function
        self.__name__ = self.__qualname__ = name

    def __repr__(self) -> str:
        return f"<built-in function {self.__name__}>"

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.__wrapped__(*arguments, **options)


def replace(owner: object, name: str, value: object) -> None:
    """Sets an attribute of a module or class, whatever its declared type."""
    setattr(owner, name, value)


def replace_function(module: object, name: str, function: Callable[..., Any]) -> None:
    """Replaces a built-in function of `module`, if this platform has it."""
    original = getattr(module, name, None)
    if original is None:
        return
    stand_in = Unbound(function, name)
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if original in abilities:
            abilities.add(stand_in)
    setattr(module, name, stand_in)


def replace_in_builtin_type(owner: type, name: str, value: object) -> None:
    """Edits a C type in place. A subclass would not do: libraries compare types by identity."""
    gc.get_referents(owner.__dict__)[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
