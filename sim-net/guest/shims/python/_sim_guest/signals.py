"""Signals from the host and from the program itself. Handlers stay where Python keeps them."""

import faulthandler
import signal
import threading
from os import dup
from signal import SIG_DFL, Signals, getsignal, raise_signal

from . import host, scheduler
from .patching import replace_function

_HARMLESS = {Signals.SIGCHLD, Signals.SIGCONT, Signals.SIGURG, Signals.SIGWINCH}


def deliver(number: int) -> None:
    """Does what the signal would: nothing, its handler on the main thread, or the end."""
    handler = getsignal(number)
    if handler in (SIG_DFL, None):
        if number not in _HARMLESS:
            host.leave("exit", signal=Signals(number).name)
    elif callable(handler):
        # A real signal also writes to the descriptor that wakes an event loop.
        scheduler.main.interruptions.append(lambda: _raise_if_handled(number))


def _raise_if_handled(number: int) -> None:
    if callable(getsignal(number)):
        raise_signal(number)
    else:
        deliver(number)


def send_to_self(number: int) -> None:
    """`signal.raise_signal`."""
    deliver(number)
    if threading.current_thread() is threading.main_thread():
        scheduler.park(lambda: True, None)


class _Alarm:
    """The real-time interval timer, as a thread that sleeps."""

    def __init__(self) -> None:
        self._due: int | None = None
        self._interval = 0.0
        self._settings = 0

    def set(self, which: int, seconds: float, interval: float = 0) -> tuple[float, float]:
        """`signal.setitimer`."""
        if which != signal.ITIMER_REAL:
            host.unsupported("it sets a timer on CPU time", "turn the profiler off")
        left = 0.0 if self._due is None else max(0, self._due - scheduler.now) / 1e6
        previous = (left, self._interval)
        self._settings += 1
        self._due = scheduler.deadline_after(seconds) if seconds else None
        self._interval = interval
        if seconds:
            threading.Thread(
                target=self._ring, args=(self._settings,), name="alarm", daemon=True
            ).start()
        return previous

    def _ring(self, setting: int) -> None:
        while self._due and not scheduler.park(lambda: self._settings != setting, self._due):
            self._due = scheduler.deadline_after(self._interval) if self._interval else None
            deliver(signal.SIGALRM)


def _pause() -> None:
    handled: list[None] = []

    def has_handled() -> bool:
        if scheduler.main.interruptions:
            handled.append(None)
        return bool(handled)

    scheduler.block(has_handled)


def install() -> None:
    """Starts taking signals from the host."""
    # A command that was started in the background inherits these as ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, SIG_DFL)
    scheduler.handlers["signal"] = lambda event: deliver(Signals[event["signal"]])
    alarm = _Alarm()
    replace_function(signal, "raise_signal", send_to_self)
    replace_function(signal, "pause", _pause)
    replace_function(signal, "setitimer", alarm.set)
    replace_function(signal, "alarm", lambda after: round(alarm.set(signal.ITIMER_REAL, after)[0]))
    # The host's watchdog sends this to learn where a guest is stuck.
    host.on_start.append(lambda _: faulthandler.register(signal.SIGUSR2, dup(2)))
