"""The guest's side of the host's handles, and the file descriptors that stand for them."""

import errno
import itertools
import os
from binascii import a2b_base64, b2a_base64
from collections import deque
from select import POLLIN, POLLOUT, poll

from . import host, scheduler

Address = tuple[str, int]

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

    def __init__(self, number: int | None = None) -> None:
        super().__init__(number)
        self.blocking = True
        self.descriptors = 0
        self.local: Address | None = None
        self.peer: Address | None = None
        self.error: str | None = None
        self.ended = False
        self.full = False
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
            self.full = False
        elif kind == "accepted":
            assert self._next_connection is not None and self.backlog is not None
            self._next_connection.receive({**event, "event": "connected"})
            self.backlog.append(self._next_connection)
        elif kind == "data":
            self._buffer += a2b_base64(event["data"])
        elif kind == "end":
            self.ended = True
        else:
            self.error, self.full = event["error"], False
        if kind not in ("writable", "connected"):
            self._asked = False

    def listen(self) -> None:
        """Makes this a listener."""
        self.backlog = self.backlog or deque()

    def readable(self) -> bool:
        """Whether a read or an accept would return at once. If not, asks the host for more."""
        if self._buffer or self.ended or self.error or self.backlog:
            return True
        if not self._asked:
            self._asked = True
            if self.backlog is None:
                host.notify("read", id=self.id)
            else:
                self._next_connection = Stream()
                host.notify("accept", **{"id": self.id, "as": self._next_connection.id})
        return False

    def writable(self) -> bool:
        """Whether a write is worth trying."""
        return not self.full

    def read(self, size: int, timeout: float | None, *, peek: bool = False) -> bytes:
        """Reads at most `size` bytes."""
        wait(self.readable, timeout)
        if self.error and not self._buffer:
            error, self.error, self.ended = self.error, None, True
            raise error_named(error)
        data = bytes(self._buffer[:size])
        if not peek:
            del self._buffer[:size]
        return data

    def write(self, data: memoryview, timeout: float | None) -> int:
        """Writes at least one byte of `data`, if it has any."""
        piece = data.cast("B")[:_MOST_BYTES]
        while piece:
            wait(self.writable, timeout)
            reply = host.call("write", id=self.id, data=b2a_base64(piece, newline=False).decode())
            if "error" in reply:
                raise error_named(reply["error"])
            written: int = reply["written"]
            self.full = written < len(piece)
            if written:
                return written
        return 0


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
    readable = wanted & POLLIN and stream.readable()
    writable = wanted & POLLOUT and stream.writable()
    return (POLLIN if readable else 0) | (POLLOUT if writable else 0)


def _dispatch(event: host.Message) -> None:
    if (handle := _handles.get(event["id"])) is not None:
        handle.receive(event)


scheduler.handlers.update(
    dict.fromkeys(
        ("accepted", "connected", "data", "end", "exited", "failed", "resolved", "writable"),
        _dispatch,
    )
)
