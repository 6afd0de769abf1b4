"""Libraries bind a socket and close it as they load, to learn whether there is IPv6.

Such a bind always succeeds, so it is put off until the run is joined, and by then it is gone.
"""

import socket
from collections.abc import Callable
from typing import Any

from . import host
from .patching import replace

_FREE_PORTS = {socket.AF_INET: ("127.0.0.1", 0), socket.AF_INET6: ("::1", 0)}
_USES = ("connect", "connect_ex", "getsockname", "listen")

_put_off: list[socket.socket] = []


def _joining_first(method: Callable[..., object]) -> Callable[..., object]:
    def joining(self: socket.socket, *arguments: object) -> object:
        if self in _put_off:
            host.start()
        return method(self, *arguments)

    return joining


def install() -> None:
    """Wraps the simulated methods of sockets."""
    bind = _joining_first(socket.socket.bind)

    def bind_or_put_off(self: socket.socket, address: Any) -> None:
        is_probe = self.type == socket.SOCK_STREAM and address == _FREE_PORTS.get(self.family)
        if is_probe and self not in _put_off and host.is_loading_library():
            _put_off.append(self)
        else:
            bind(self, address)

    def bind_those_still_open(_: host.Start) -> None:
        while _put_off:
            if (probe := _put_off.pop(0)).fileno() >= 0:
                bind(probe, _FREE_PORTS[probe.family])

    replace(socket.socket, "bind", bind_or_put_off)
    for name in _USES:
        replace(socket.socket, name, _joining_first(getattr(socket.socket, name)))
    host.on_start.append(bind_those_still_open)
