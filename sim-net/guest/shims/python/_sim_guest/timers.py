"""Tells the host which timers the program sets, and where."""

import itertools
import os
import sys
from types import FrameType

from . import host

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_SHIM = os.path.dirname(os.path.dirname(__file__))
_MOST_FRAMES = 32
_numbers = itertools.count()


def is_runtime(file: str) -> bool:
    """Whether `file` belongs to the shim or to Python itself."""
    standard = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
    return standard or file.startswith((_SHIM, "<frozen"))


def announce(deadline: int) -> int:
    """Reports a timer that the running code sets, and returns its number."""
    stack: list[str] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and len(stack) < _MOST_FRAMES:
        if frame.f_code.co_name == "_run_once":
            break  # What lies beyond started the event loop, not this timer.
        if not is_runtime(frame.f_code.co_filename):
            stack.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
        frame = frame.f_back
    number = next(_numbers)
    host.notify("timer", id=number, at=deadline, stack=stack)
    return number


def settle(number: int, *, fired: bool) -> None:
    """Reports that a timer fired or was cancelled."""
    host.notify("fired" if fired else "cleared", id=number)
