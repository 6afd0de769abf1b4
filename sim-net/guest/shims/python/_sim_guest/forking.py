"""The fork server: a program that has paid for its imports once, and is copied for each run."""

import _socket
import struct
from contextlib import suppress
from os import PathLike, _exit, close, dup2, fork, fsdecode, fstat, kill, stat, waitpid, write
from os.path import abspath
from select import POLLIN, poll
from signal import SIGKILL
from stat import S_ISDIR

# Where a fork puts the descriptors of a request: standard output and error, the channel, and the
# parent of the scratch folder. The request's last descriptor is for the fork's status.
_TARGETS = (1, 2, 3, 4)
_REQUEST = struct.Struct("5i")
# Descriptors are handed out lowest first, so a program with any open has one below this.
_DESCRIPTORS_CHECKED = 64


def _open_descriptors() -> set[int]:
    found = set()
    for descriptor in range(_DESCRIPTORS_CHECKED):
        with suppress(OSError):
            fstat(descriptor)
            found.add(descriptor)
    return found


_INHERITED = _open_descriptors()
_seen: dict[tuple[str, bool], object] = {}


def has_open_file() -> bool:
    """Whether the program cannot be forked, since forks would share the position in a file."""
    return bool(_open_descriptors() - _INHERITED)


def depend_on(path: str | bytes | int | PathLike[str], *, listed: bool) -> None:
    """Notes that the program has looked at a file, or has `listed` a folder."""
    # The times of the files in /proc change by themselves.
    if not isinstance(path, int) and not fsdecode(path).startswith("/proc/"):
        look = (abspath(fsdecode(path)), listed)
        _seen.setdefault(look, _state(*look))


def _state(path: str, listed: bool) -> object:
    try:
        status = stat(path)
    except (OSError, ValueError):
        return None
    if S_ISDIR(status.st_mode) and not listed:
        return status.st_mode
    return status.st_ino, status.st_size, status.st_ctime_ns


def serve(channel: int, *, knows_pid: bool) -> None:
    """Serves requests until the host goes. Returns only in a fork, with its own `channel`."""
    if has_open_file():
        write(channel, b"n")
        _exit(0)
    write(channel, b"p" if knows_pid else b"y")
    control = _socket.socket(fileno=channel)
    forks: dict[int, int] = {}
    watched = poll()
    watched.register(channel, POLLIN)
    while True:
        for ready, _ in watched.poll():
            if ready != channel:
                watched.unregister(ready)
                _reap(ready, forks.pop(ready))
                continue
            *given, status = _next_request(control, forks)
            is_current = all(_state(*look) == state for look, state in _seen.items())
            pid = fork() if is_current else -1
            if pid == 0:
                control.detach()
                for source, target in zip(given, _TARGETS, strict=True):
                    dup2(source, target)
                for descriptor in (*given, status, *forks):
                    close(descriptor)
                return
            for descriptor in given:
                close(descriptor)
            _tell(status, max(pid, 0))
            if is_current:
                forks[status] = pid
                watched.register(status, POLLIN)
            else:
                close(status)


def _next_request(control: _socket.socket, forks: dict[int, int]) -> tuple[int, ...]:
    with suppress(OSError):
        _, attached, _, _ = control.recvmsg(1, _socket.CMSG_SPACE(_REQUEST.size))
        if attached:
            return _REQUEST.unpack(attached[0][2])
    for status, pid in forks.items():
        _reap(status, pid)
    _exit(1)


def _reap(status: int, pid: int) -> None:
    kill(pid, SIGKILL)
    _tell(status, waitpid(pid, 0)[1])
    close(status)


def _tell(status: int, number: int) -> None:
    with suppress(OSError):
        write(status, b"%d\n" % number)
