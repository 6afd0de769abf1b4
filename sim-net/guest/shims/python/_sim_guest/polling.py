"""`select`, `poll` and `epoll` over simulated streams. Each call is a turn of an event loop."""

import select
import selectors
from collections.abc import Iterable
from select import POLLIN, POLLOUT, POLLPRI
from typing import Any, NoReturn

from . import host, scheduler, streams
from .patching import replace, replace_function

_ONE_SHOT = getattr(select, "EPOLLONESHOT", 0)
_EDGE_TRIGGERED = getattr(select, "EPOLLET", 0)


def _number(file: Any) -> int:
    descriptor: int = file if isinstance(file, int) else file.fileno()
    return descriptor


def _wait(wanted: dict[int, int], seconds: float | None) -> list[tuple[int, int]]:
    def scan() -> list[tuple[int, int]]:
        found = ((number, streams.readiness(number, mask)) for number, mask in wanted.items())
        return [(number, events) for number, events in found if events]

    deadline = scheduler.deadline_after(seconds)
    if scan() or seconds == 0:
        scheduler.end_loop_turn()
    scheduler.park(scan, deadline)
    return scan()


class Poll:
    """What `select.poll` returns."""

    def __init__(self) -> None:
        self._wanted: dict[int, int] = {}

    def register(self, fd: Any, eventmask: int = POLLIN | POLLPRI | POLLOUT) -> None:
        """Starts watching a descriptor."""
        self._wanted[_number(fd)] = eventmask

    def modify(self, fd: Any, eventmask: int) -> None:
        """Changes what a descriptor is watched for."""
        if _number(fd) not in self._wanted:
            raise streams.error_named("ENOENT")
        self.register(fd, eventmask)

    def unregister(self, fd: Any) -> None:
        """Stops watching a descriptor."""
        del self._wanted[_number(fd)]

    def poll(self, timeout: float | None = None) -> list[tuple[int, int]]:
        """Waits for at most `timeout` milliseconds."""
        return _wait(self._wanted, None if timeout is None or timeout < 0 else timeout / 1000)


class Epoll(Poll):
    """`select.epoll`, level-triggered or one-shot."""

    def __init__(self, sizehint: int = -1, flags: int = 0) -> None:
        super().__init__()

    def register(self, fd: Any, eventmask: int = POLLIN | POLLPRI | POLLOUT) -> None:
        """Starts watching a descriptor."""
        if eventmask & _EDGE_TRIGGERED:
            host.unsupported("it uses edge-triggered `epoll`", "use asyncio or `selectors`")
        super().register(fd, eventmask)

    def poll(self, timeout: float | None = None, maxevents: int = -1) -> list[tuple[int, int]]:
        """Waits for at most `timeout` seconds."""
        armed = {number: mask & ~_ONE_SHOT for number, mask in self._wanted.items() if mask}
        ready = _wait(armed, None if timeout is None or timeout < 0 else timeout)
        ready = ready[:maxevents] if maxevents > 0 else ready
        for number, _ in ready:
            if self._wanted[number] & _ONE_SHOT:
                self._wanted[number] = 0
        return ready

    def close(self) -> None:
        """Forgets every descriptor."""
        self._wanted.clear()

    def __enter__(self) -> "Epoll":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _select(
    readers: Iterable[Any], writers: Iterable[Any], _: Iterable[Any], timeout: float | None = None
) -> tuple[list[Any], list[Any], list[Any]]:
    groups = ((list(readers), POLLIN), (list(writers), POLLOUT))
    wanted: dict[int, int] = {}
    for files, mask in groups:
        for file in files:
            wanted[_number(file)] = wanted.get(_number(file), 0) | mask
    ready = dict(_wait(wanted, timeout))
    readable, writable = (
        [file for file in files if ready.get(_number(file), 0) & (mask | select.POLLHUP)]
        for files, mask in groups
    )
    return readable, writable, []


def _kqueue() -> NoReturn:
    host.unsupported("it calls `select.kqueue`", "use asyncio or the `selectors` module")


def install() -> None:
    """Replaces every way to wait for several descriptors."""
    replace(select, "poll", Poll)
    if hasattr(select, "epoll"):
        replace(select, "epoll", Epoll)
    replace_function(select, "kqueue", _kqueue)
    replace_function(select, "select", _select)
    replace(selectors.PollSelector, "_selector_cls", Poll)
    for name in ("DefaultSelector", "EpollSelector", "KqueueSelector", "SelectSelector"):
        replace(selectors, name, selectors.PollSelector)
