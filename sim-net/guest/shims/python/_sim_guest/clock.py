"""Virtual time for `time` and `datetime`."""

import datetime
import importlib
import queue
import threading
import time
from collections.abc import Callable

from . import host, scheduler
from .patching import replace, replace_function, replace_in_builtin_type

# Not zero, which programs use for "never".
_UPTIME_NANOSECONDS = 1000 * 10**9
_last_reading = 0


def _monotonic_ns() -> int:
    """Counts from the start of the process, so that it can be read before a run is joined.

    Like a real clock it never gives the same reading twice: asyncio's heap of timers would
    shuffle equal deadlines, and programs divide by elapsed time.
    """
    global _last_reading
    scheduler.step()
    elapsed = 0 if host.is_waiting() else scheduler.now - host.start().now
    _last_reading = max(_last_reading + 1, _UPTIME_NANOSECONDS + elapsed * 1000)
    return _last_reading


def _wall_ns() -> int:
    if not host.is_loading_library():
        host.start()
    scheduler.step()
    # Until the run is joined, `now` is its beginning.
    return (host.EPOCH + scheduler.now) * 1000


def _wall() -> float:
    return _wall_ns() / 1e9


def from_monotonic(seconds: float) -> int:
    """The run's time at which `time.monotonic` reaches `seconds`."""
    return host.start().now + round(seconds * 1e6) - _UPTIME_NANOSECONDS // 1000


def _busy_ns() -> int:
    return _monotonic_ns() - _UPTIME_NANOSECONDS


def _clock_ns(clock: int) -> int:
    return _wall_ns() if clock == time.CLOCK_REALTIME else _monotonic_ns()


def _sleep(seconds: float) -> None:
    if seconds < 0:
        raise ValueError("sleep length must be non-negative")
    if seconds == 0:
        scheduler.end_loop_turn()
    scheduler.block(lambda: False, seconds)


def _in_seconds(nanoseconds: Callable[..., int]) -> Callable[..., float]:
    return lambda *arguments: nanoseconds(*arguments) / 1e9


def _now_by_default(convert: Callable[[float], object]) -> Callable[..., object]:
    return lambda seconds=None: convert(_wall() if seconds is None else seconds)


def _now(cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> datetime.datetime:
    return cls.fromtimestamp(_wall(), tz)


def _today(cls: type[datetime.date]) -> datetime.date:
    return cls.fromtimestamp(_wall())


def _utcnow(cls: type[datetime.datetime]) -> datetime.datetime:
    return _now(cls, datetime.timezone.utc).replace(tzinfo=None)


def install() -> None:
    """Replaces every way to read the time or to sleep."""
    # It reads the clock as it loads, which would make every program join its run too early.
    logging = importlib.import_module("logging")
    in_nanoseconds = isinstance(vars(logging)["_startTime"], int)
    replace(logging, "_startTime", host.EPOCH * 1000 if in_nanoseconds else host.EPOCH / 1e6)
    host.on_start.append(
        lambda _: replace(logging, "_startTime", _wall_ns() if in_nanoseconds else _wall())
    )
    clocks: dict[str, Callable[..., int]] = {
        "time": _wall_ns,
        "monotonic": _monotonic_ns,
        "perf_counter": _monotonic_ns,
        "process_time": _busy_ns,
        "thread_time": _busy_ns,
        "clock_gettime": _clock_ns,
    }
    for name, nanoseconds in clocks.items():
        replace_function(time, name, _in_seconds(nanoseconds))
        replace_function(time, f"{name}_ns", nanoseconds)
    for name in ("gmtime", "localtime", "ctime"):
        replace_function(time, name, _now_by_default(getattr(time, name)))
    strftime, asctime = time.strftime, time.asctime
    replace_function(time, "strftime", lambda form, at=None: strftime(form, at or time.localtime()))
    replace_function(time, "asctime", lambda at=None: asctime(at or time.localtime()))
    replace_function(time, "sleep", _sleep)
    replace(threading, "_time", time.monotonic)
    replace(queue, "time", time.monotonic)
    replace_in_builtin_type(datetime.date, "today", classmethod(_today))
    replace_in_builtin_type(datetime.datetime, "now", classmethod(_now))
    replace_in_builtin_type(datetime.datetime, "utcnow", classmethod(_utcnow))
