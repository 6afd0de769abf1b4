"""The guest's side of the host's handles, and the file descriptors that stand for them."""

import errno
import itertools
import os
import select
from binascii import a2b_base64, b2a_base64
from collections import deque
from select import POLLERR, POLLHUP, POLLIN, POLLOUT, poll
from typing import Literal

from . import host, scheduler

Address = tuple[str, int]
# A pipe is a reading end, and a sink is a writing end.
Kind = Literal["socket", "pipe", "sink", "device"]

_POLLRDHUP = getattr(select, "POLLRDHUP", 0)
_MOST_BYTES = 64 * 1024
_numbers = itertools.count(3)
_handles: dict[int, "Handle"] = {}


def error_named(name: str) -> OSError:
    """The exception for an errno name."""
    number = getattr(errno, name, errno.EHOSTUNREACH)
    return OSError(number, os.strerror(number))


class Handle:
    """Something that the host sends events about. It is a base for the kinds that get them."""

    def __init__(self, number: int | None = None) -> None:
        self.id = next(_numbers) if number is None else number
        self.last: host.Message | None = None
        _handles[self.id] = self

    def receive(self, event: host.Message) -> None:
        """Takes in an event."""
        self.last = event

    def close(self, how: str = "close") -> None:
        """Releases the handle."""
        if _handles.pop(self.id, None) is not None:
            host.notify(how, id=self.id)


class Stream(Handle):
    """A pipe, a connection or a listener."""

    def __init__(self, number: int | None = None, kind: Kind = "socket") -> None:
        super().__init__(number)
        self.kind = kind
        self.blocking = True
        self.descriptors = 0
        self.local: Address | None = None
        self.peer: Address | None = None
        self.error: str | None = None
        self.ended = False
        self.full = False
        self.is_connecting = False
        self.is_shut_down = False
        self.resets_on_close = False
        self.backlog: deque[Stream] | None = None
        self._buffer = bytearray()
        self._asked = False
        self._next_connection: Stream | None = None

    def receive(self, event: host.Message) -> None:
        """Takes in an event."""
        kind = event["event"]
        if kind == "writable":
            self.full = False
        elif kind == "connected":
            self.local, self.peer = tuple(event["local"]), tuple(event["peer"])
            self.full = self.is_connecting = False
        elif kind == "accepted":
            assert self._next_connection is not None and self.backlog is not None
            self._next_connection.receive({**event, "event": "connected"})
            self.backlog.append(self._next_connection)
        elif kind == "data":
            self._buffer += a2b_base64(event["data"])
        elif kind == "end":
            self.ended = True
        else:
            self.error = event["error"]
            self.full = self.is_connecting = False
        if kind not in ("writable", "connected"):
            self._asked = False

    def listen(self) -> None:
        """Makes this a listener."""
        self.backlog = self.backlog or deque()

    def readable(self) -> bool:
        """Whether a read or an accept would return at once. If not, asks the host for more."""
        if self._buffer or self.ended or self.error or self.backlog:
            return True
        self._ask()
        return False

    def available(self) -> int:
        """How many bytes have arrived. It takes in what the host holds, so it may end the turn."""
        while len(self._buffer) < _MOST_BYTES and not (self.ended or self.error):
            before = len(self._buffer)
            self._ask()
            scheduler.end_turn(scheduler.now)
            if len(self._buffer) == before:
                break
        return len(self._buffer)

    def events(self, wanted: int) -> int:
        """What `poll` would say."""
        ready = POLLIN if wanted & POLLIN and self.readable() else 0
        ready |= POLLOUT if wanted & POLLOUT and self.writable() else 0
        if not wanted & (POLLIN | POLLOUT) and self.backlog is None and not self.ended:
            # The caller watches for the end alone, which lies behind any unread bytes.
            self._ask()
        if self.kind == "pipe" and self.ended:
            return POLLHUP | (ready if self._buffer else 0)
        if self.error:
            return ready | POLLERR | POLLHUP
        if self.kind == "socket" and self.ended:
            return ready | (wanted & _POLLRDHUP) | (POLLHUP if self.is_shut_down else 0)
        return ready

    def _ask(self) -> None:
        if not self._asked and not self.error:
            self._asked = True
            if self.backlog is None:
                host.notify("read", id=self.id)
            else:
                self._next_connection = Stream()
                host.notify("accept", **{"id": self.id, "as": self._next_connection.id})

    def writable(self) -> bool:
        """Whether a write is worth trying."""
        return not self.full

    def read(self, size: int, timeout: float | None, *, peek: bool = False) -> bytes:
        """Reads at most `size` bytes."""
        if timeout == 0 and not self._asked and not self.readable():
            scheduler.end_turn(scheduler.now)  # The host may hold bytes that nobody has asked for.
        wait(self.readable, timeout)
        if self.error and not self._buffer:
            raise error_named(self.take_error())
        data = bytes(self._buffer[:size])
        if not peek:
            del self._buffer[:size]
        return data

    def take_error(self) -> str:
        """The pending error's name, which is told once. A connection that it broke stays broken."""
        name, self.error = self.error or "", None
        if name and self.peer is not None:
            self.ended = self.is_shut_down = True
        return name

    def write(self, data: memoryview, timeout: float | None) -> int:
        """Writes at least one byte of `data`, if it has any."""
        piece = data.cast("B")[:_MOST_BYTES]
        while piece:
            wait(self.writable, timeout)
            reply = host.call("write", id=self.id, data=b2a_base64(piece, newline=False).decode())
            if "error" in reply:
                raise error_named("EPIPE" if self.is_shut_down else reply["error"])
            written: int = reply["written"]
            self.full = written < len(piece)
            if written:
                return written
        return 0


class RandomDevice(Stream):
    """`/dev/urandom`."""

    def __init__(self) -> None:
        super().__init__(kind="device")

    def readable(self) -> bool:
        """It always is."""
        return True

    def read(self, size: int, timeout: float | None, *, peek: bool = False) -> bytes:
        """Draws seeded bytes."""
        return os.urandom(size)


by_descriptor: dict[int, Stream] = {}


def attach(descriptor: int, stream: Stream | None) -> None:
    """Makes a real descriptor stand for `stream`, or for itself. A stream closes with its last."""
    previous = by_descriptor.pop(descriptor, None)
    if stream is not None:
        stream.descriptors += 1
        by_descriptor[descriptor] = stream
    if previous is not None:
        previous.descriptors -= 1
        if previous.descriptors == 0:
            previous.ended = True
            previous.close("reset" if previous.resets_on_close else "close")


def wait(condition: scheduler.Condition, timeout: float | None) -> None:
    """Waits as a socket with that timeout would."""
    if timeout == 0:
        if not condition():
            scheduler.step()
            raise error_named("EAGAIN")
    elif not scheduler.block(condition, timeout):
        raise TimeoutError("timed out")


def readiness(descriptor: int, wanted: int) -> int:
    """What `poll` would say. Real pipes between threads are ready as soon as they are written."""
    stream = by_descriptor.get(descriptor)
    if stream is None:
        probe = poll()
        probe.register(descriptor, wanted)
        return next((events for _, events in probe.poll(0)), 0)
    return stream.events(wanted)


def _dispatch(event: host.Message) -> None:
    if (handle := _handles.get(event["id"])) is not None:
        handle.receive(event)


scheduler.handlers.update(
    dict.fromkeys(
        ("accepted", "connected", "data", "end", "exited", "failed", "resolved", "writable"),
        _dispatch,
    )
)
