"""Simulated pipes behind file descriptors, file objects and the standard streams."""

import builtins
import fcntl
import importlib
import io
import os
import stat
import struct
import sys
import termios
from binascii import b2a_base64
from collections.abc import Callable
from os import close, dup, dup2, fstat, get_blocking, read, set_blocking, write
from os import open as open_descriptor
from select import PIPE_BUF, POLLIN, POLLOUT
from typing import Any

from . import host, streams
from .patching import replace, replace_function
from .streams import RandomDevice, Stream, by_descriptor

_pyio = importlib.import_module("_pyio")
_open = builtins.open
_fcntl = fcntl.fcntl
_ioctl = fcntl.ioctl
_DEVICES = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
_DEVICES.update({f"/dev/fd/{descriptor}": descriptor for descriptor in range(3)})
_RANDOM_DEVICES = ("/dev/random", "/dev/urandom")
_PIPE_STATUS = os.stat_result((stat.S_IFIFO | 0o600, 0, 0, 1, 0, 0, 0, 0, 0, 0))
# Less than a pipe holds, so that passing it on never blocks.
_MOST_HELD = 16 * 1024

# What libraries have written to standard error before the run was joined.
_held = bytearray()


def descriptor_for(stream: Stream) -> int:
    """A new descriptor for `stream`. It is really open, so that its number is taken."""
    descriptor = open_descriptor(os.devnull, os.O_RDWR)
    streams.attach(descriptor, stream)
    return descriptor


def _open_device(path: Any) -> int | None:
    """A new descriptor for the simulated device at `path`, if it is one."""
    name = os.fsdecode(path) if isinstance(path, (str, bytes, os.PathLike)) else None
    if name in _RANDOM_DEVICES:
        return descriptor_for(RandomDevice())
    return os.dup(_DEVICES[name]) if name in _DEVICES else None


def _open_path(path: Any, *arguments: Any, **options: Any) -> int:
    device = _open_device(path)
    return open_descriptor(path, *arguments, **options) if device is None else device


def _read(descriptor: int, size: int) -> bytes:
    stream = by_descriptor.get(descriptor)
    if stream is not None:
        return stream.read(size, None if stream.blocking else 0)
    if _is_blocking_pipe(descriptor):
        streams.wait(lambda: streams.readiness(descriptor, POLLIN), None)
    return read(descriptor, size)


def _is_blocking_pipe(descriptor: int) -> bool:
    return get_blocking(descriptor) and stat.S_ISFIFO(fstat(descriptor).st_mode)


def _write_real_pipe(descriptor: int, view: memoryview) -> int:
    """Writes only what fits, since a real wait would stop the thread that is to read too."""
    for start in range(0, len(view), PIPE_BUF):
        streams.wait(lambda: streams.readiness(descriptor, POLLOUT), None)
        write(descriptor, view[start : start + PIPE_BUF])
    return len(view)


def _write(descriptor: int, data: Any) -> int:
    stream = by_descriptor.get(descriptor)
    if stream is None and not _is_blocking_pipe(descriptor):
        return write(descriptor, data)
    view = memoryview(data).cast("B")
    if stream is None:
        return _write_real_pipe(descriptor, view)
    if stream.id == 2 and len(_held) + len(view) <= _MOST_HELD and host.is_loading_library():
        _held.extend(view)
        return len(view)
    written = stream.write(view, None if stream.blocking else 0)
    while stream.blocking and written < len(view):
        written += stream.write(view[written:], None)
    return written


def _write_held(_: host.Start) -> None:
    if _held:
        host.call("write", id=2, data=b2a_base64(_held, newline=False).decode())


def close_descriptor(descriptor: int) -> None:
    """`os.close`."""
    streams.attach(descriptor, None)
    close(descriptor)


def duplicating(duplicate: Callable[..., int]) -> Callable[..., int]:
    """Makes the copy of a descriptor stand for the same stream."""

    def duplicate_stream(descriptor: int, *arguments: object, **options: object) -> int:
        host.start()
        copy = duplicate(descriptor, *arguments, **options)
        streams.attach(copy, by_descriptor.get(descriptor))
        return copy

    return duplicate_stream


def _control(file: Any, command: int, argument: Any = 0) -> object:
    descriptor = file if isinstance(file, int) else file.fileno()
    if command in (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC):
        return duplicating(_fcntl)(descriptor, command, argument)
    if command == fcntl.F_SETFL and descriptor in by_descriptor:
        _set_blocking(descriptor, not argument & os.O_NONBLOCK)
        return 0
    return _fcntl(descriptor, command, argument)


def _control_device(file: Any, request: int, argument: Any = 0, *rest: Any) -> object:
    stream = by_descriptor.get(file if isinstance(file, int) else file.fileno())
    if stream is None or request != termios.FIONREAD:
        return _ioctl(file, request, argument, *rest)
    count = struct.pack("i", stream.available())
    if isinstance(argument, (bytes, str)):
        return count
    memoryview(argument).cast("B")[: len(count)] = count
    return 0


def _set_blocking(descriptor: int, blocking: bool) -> None:
    if descriptor in by_descriptor:
        by_descriptor[descriptor].blocking = blocking
    else:
        set_blocking(descriptor, blocking)


def _get_blocking(descriptor: int) -> bool:
    stream = by_descriptor.get(descriptor)
    return get_blocking(descriptor) if stream is None else stream.blocking


def _fstat(descriptor: int) -> os.stat_result:
    return _PIPE_STATUS if descriptor in by_descriptor else fstat(descriptor)


def _sendfile(*_: object) -> int:
    """Fails, upon which the library falls back on plain reads and writes."""
    raise streams.error_named("ENOTSOCK")


class Pipe(io.RawIOBase):
    """`io.FileIO` for a pipe. It follows its descriptor when that is redirected."""

    def __init__(self, descriptor: int, *, reads: bool, owns: bool) -> None:
        self.name = self._descriptor = descriptor
        self.mode = "rb" if reads else "wb"
        self._owns = owns

    def fileno(self) -> int:
        """The descriptor."""
        if self.closed:
            raise ValueError("I/O operation on closed file")
        return self._descriptor

    def readable(self) -> bool:
        """Whether this is the reading end."""
        return self.mode == "rb"

    def writable(self) -> bool:
        """Whether this is the writing end."""
        return self.mode == "wb"

    def readinto(self, buffer: Any) -> int | None:
        """Reads once."""
        try:
            data = _read(self.fileno(), len(buffer))
        except BlockingIOError:
            return None
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int | None:
        """Writes once."""
        try:
            return _write(self.fileno(), data)
        except BlockingIOError:
            return None

    def close(self) -> None:
        """Closes the descriptor too, if it is ours."""
        if not self.closed:
            super().close()
            if self._owns:
                close_descriptor(self._descriptor)


def _is_pipe(file: object) -> bool:
    return isinstance(file, int) and stat.S_ISFIFO(_fstat(file).st_mode)


def _open_any(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Any = None,
) -> Any:
    if (device := _open_device(file)) is not None:
        file = device
    if not _is_pipe(file):
        return _open(file, mode, buffering, encoding, errors, newline, closefd, opener)
    pipe = Pipe(file, reads="r" in mode, owns=closefd)
    if buffering == 0:
        return pipe
    # The C classes hold a real lock while they block, which would stop every other thread.
    buffered: Any = (_pyio.BufferedReader if "r" in mode else _pyio.BufferedWriter)(pipe)
    if "b" in mode:
        return buffered
    text = io.TextIOWrapper(buffered, encoding, errors, newline, line_buffering=buffering == 1)
    replace(text, "mode", mode)
    return text


def _replace_standard_stream(descriptor: int, name: str) -> None:
    streams.attach(descriptor, Stream(descriptor, "sink" if descriptor else "pipe"))
    real: io.TextIOWrapper = getattr(sys, name)
    mode = "w" if descriptor else "r"
    unbuffered = real.write_through and descriptor > 0
    binary = _open_any(descriptor, mode + "b", 0 if unbuffered else -1, closefd=False)
    text = io.TextIOWrapper(
        binary, real.encoding, real.errors, "\n", real.line_buffering, real.write_through
    )
    replace(text, "mode", mode)
    replace(sys, name, text)
    replace(sys, f"__{name}__", text)


def install() -> None:
    """Replaces the calls that take a descriptor, and `sys.stdin`, `stdout` and `stderr`."""
    replacements: dict[str, Callable[..., object]] = {
        "open": _open_path,
        "read": _read,
        "write": _write,
        "writev": lambda descriptor, buffers: _write(descriptor, b"".join(buffers)),
        "close": close_descriptor,
        "dup": duplicating(dup),
        "dup2": duplicating(dup2),
        "fstat": _fstat,
        "set_blocking": _set_blocking,
        "get_blocking": _get_blocking,
    }
    for name, function in replacements.items():
        replace_function(os, name, function)
    replace_function(fcntl, "fcntl", _control)
    replace_function(fcntl, "ioctl", _control_device)
    replace_function(builtins, "open", _open_any)
    replace(io, "open", builtins.open)
    host.on_start.append(_write_held)
    replace_function(os, "sendfile", _sendfile)
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        _replace_standard_stream(descriptor, name)
