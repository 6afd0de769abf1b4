"""The fork server: a program that has paid for its imports once, and is copied for each run."""

import _socket
import struct
from contextlib import suppress
from os import _exit, close, dup2, fork, fstat, kill, waitpid, write
from select import POLLIN, poll
from signal import SIGKILL

_REQUEST = struct.Struct("3i")
# Descriptors are handed out lowest first, so a program with any open has one below this.
_DESCRIPTORS_CHECKED = 64


def serve(channel: int) -> None:
    """Serves requests until the host goes. Returns only in a fork, with its own `channel`."""
    if any(_is_open(number) for number in range(channel + 1, _DESCRIPTORS_CHECKED)):
        # Forks would share the position in that file.
        write(channel, b"n")
        _exit(0)
    write(channel, b"y")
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
            own_channel, log, status = _next_request(control, forks)
            pid = fork()
            if pid == 0:
                control.detach()
                for source, target in ((own_channel, channel), (log, 1), (log, 2)):
                    dup2(source, target)
                for descriptor in (own_channel, log, status, *forks):
                    close(descriptor)
                return
            close(own_channel)
            close(log)
            forks[status] = pid
            watched.register(status, POLLIN)
            _tell(status, pid)


def _is_open(descriptor: int) -> bool:
    try:
        fstat(descriptor)
    except OSError:
        return False
    return True


def _next_request(control: _socket.socket, forks: dict[int, int]) -> tuple[int, ...]:
    with suppress(OSError):
        _, attached, _, _ = control.recvmsg(1, _socket.CMSG_SPACE(_REQUEST.size))
        if attached:
            return _REQUEST.unpack(attached[0][2])
    for status, pid in forks.items():
        _reap(status, pid)
    _exit(0)


def _reap(status: int, pid: int) -> None:
    kill(pid, SIGKILL)
    _tell(status, waitpid(pid, 0)[1])
    close(status)


def _tell(status: int, number: int) -> None:
    with suppress(OSError):
        write(status, b"%d\n" % number)
