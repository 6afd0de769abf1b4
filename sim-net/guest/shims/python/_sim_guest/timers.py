"""Tells the host which timers the program sets, and where."""

import itertools
import sys

from . import host, stacks

_numbers = itertools.count()


def announce(deadline: int) -> int:
    """Reports a timer that the running code sets, and returns its number."""
    number = next(_numbers)
    host.notify("timer", id=number, at=deadline, stack=stacks.of_frame(sys._getframe(1)))
    return number


def settle(number: int, *, fired: bool) -> None:
    """Reports that a timer fired or was cancelled."""
    host.notify("fired" if fired else "cleared", id=number)
