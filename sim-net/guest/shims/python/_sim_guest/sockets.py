"""TCP and host names.

A socket object keeps its real descriptor, which is never bound or connected. Socket pairs, with
which event loops wake themselves, stay real.
"""

import _socket
import errno
import ipaddress
import socket
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from select import POLLIN
from typing import Any, NoReturn, TypeVar

from . import files, host, scheduler, streams
from .patching import replace, replace_function
from .streams import Address, Handle, Stream, by_descriptor

T = TypeVar("T")

_Real = _socket.socket
_getaddrinfo = _socket.getaddrinfo
_LINGER = struct.Struct("ii")
_TIME = struct.Struct("ll")


def _refuse(what: str) -> NoReturn:
    host.unsupported(f"it uses {what}", "only TCP is simulated; mock that part")


def _fresh_stream(self: socket.socket) -> Stream:
    if self.family not in (socket.AF_INET, socket.AF_INET6):
        _refuse("a Unix or raw socket")
    if self.type != socket.SOCK_STREAM:
        _refuse("UDP")
    stream = Stream()
    streams.attach(self.fileno(), stream)
    return stream


def _host_text(name: str | bytes | None) -> str:
    return name.decode() if isinstance(name, bytes) else name or ""


def _shaped(self: socket.socket, address: Address) -> tuple[Any, ...]:
    return (*address, 0, 0) if self.family == socket.AF_INET6 else address


def _is_set(self: socket.socket, level: int, option: int) -> bool:
    return bool(_Real.getsockopt(self, level, option))


def _bind(self: socket.socket, address: Any) -> None:
    if self.fileno() in by_descriptor:
        raise streams.error_named("EINVAL")
    stream = _fresh_stream(self)
    is_ipv6 = self.family == socket.AF_INET6
    reply = host.call(
        "bind",
        id=stream.id,
        host=_host_text(address[0]) or ("::" if is_ipv6 else "0.0.0.0"),
        port=address[1],
        reuse_address=_is_set(self, socket.SOL_SOCKET, socket.SO_REUSEADDR),
        reuse_port=_is_set(self, socket.SOL_SOCKET, socket.SO_REUSEPORT),
        ipv6_only=is_ipv6 and _is_set(self, socket.IPPROTO_IPV6, socket.IPV6_V6ONLY),
    )
    if "error" in reply:
        streams.attach(self.fileno(), None)
        raise streams.error_named(reply["error"])
    stream.local = tuple(reply["local"])


def _listen(self: socket.socket, backlog: int = 0) -> None:
    if self.fileno() not in by_descriptor:
        _bind(self, ("", 0))
    stream = by_descriptor[self.fileno()]
    if stream.backlog is None:
        reply = host.call("listen", id=stream.id)
        if "error" in reply:
            raise streams.error_named(reply["error"])
        stream.listen()


def _connect(self: socket.socket, address: Any) -> None:
    stream = by_descriptor.get(self.fileno()) or _fresh_stream(self)
    if stream.is_connecting:
        raise streams.error_named("EALREADY")
    if stream.peer is not None or stream.backlog is not None:
        raise streams.error_named("EISCONN")
    name = _addresses(_host_text(address[0]) or "localhost")[0]
    host.notify("connect", id=stream.id, host=name, port=address[1])
    stream.error, stream.full, stream.is_connecting = None, True, True
    if self.gettimeout() == 0:
        raise streams.error_named("EINPROGRESS")
    streams.wait(stream.writable, self.gettimeout())
    if stream.error:
        raise streams.error_named(stream.take_error())


def _connect_ex(self: socket.socket, address: Any) -> int:
    try:
        _connect(self, address)
    except socket.gaierror:
        raise
    except OSError as error:
        return error.errno or errno.EAGAIN
    return 0


def _accept(self: socket.socket, stream: Stream) -> tuple[int, tuple[Any, ...]]:
    if stream.backlog is None:
        raise streams.error_named("EINVAL")
    streams.wait(stream.readable, self.gettimeout())
    if not stream.backlog:
        raise streams.error_named("EBADF")
    connection = stream.backlog.popleft()
    descriptor = _Real(self.family).detach()
    streams.attach(descriptor, connection)
    assert connection.peer is not None
    return descriptor, _shaped(self, connection.peer)


def _transfer(self: socket.socket, option: int, flags: int, call: Callable[..., T]) -> T:
    """Has `call` read or write, with the timeout from the flags, Python or socket `option`."""
    if flags & socket.MSG_OOB:
        _refuse("out-of-band data")
    timeout = 0 if flags & socket.MSG_DONTWAIT else self.gettimeout()
    if timeout is not None:
        return call(timeout)
    limit = _TIME.unpack(_Real.getsockopt(self, socket.SOL_SOCKET, option, _TIME.size))
    try:
        return call(limit[0] + limit[1] / 1e6 or None)
    except TimeoutError as error:
        raise error if error.errno else streams.error_named("EAGAIN") from None


def _read(self: socket.socket, stream: Stream, size: int, flags: int) -> bytes:
    if stream.peer is None and not stream.is_connecting and not stream.error:
        raise streams.error_named("ENOTCONN")
    peek = bool(flags & socket.MSG_PEEK)
    return _transfer(
        self, socket.SO_RCVTIMEO, flags, lambda wait: stream.read(size, wait, peek=peek)
    )


def _recv(self: socket.socket, size: int, flags: int = 0) -> bytes:
    stream = by_descriptor.get(self.fileno())
    blocks = not flags & socket.MSG_DONTWAIT and self.gettimeout() != 0
    if stream is None:
        if self.family == socket.AF_UNIX and blocks:
            streams.wait(lambda: streams.readiness(self.fileno(), POLLIN), self.gettimeout())
        elif self.type != socket.SOCK_STREAM and blocks:
            _refuse("UDP")
        return _Real.recv(self, size, flags)
    data = piece = _read(self, stream, size, flags) if size else b""
    # With a timeout, Python makes the real socket non-blocking, and then this flag does nothing.
    if flags & socket.MSG_WAITALL and blocks and self.gettimeout() is None:
        if flags & socket.MSG_PEEK:
            _refuse("MSG_WAITALL with MSG_PEEK")
        while piece and len(data) < size:
            data += (piece := _read(self, stream, size - len(data), flags))
    return data


def _recv_into(self: socket.socket, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
    view = memoryview(buffer).cast("B")
    data = _recv(self, nbytes or len(view), flags)
    view[: len(data)] = data
    return len(data)


def _recvmsg(self: socket.socket, _: Stream, size: int, _room: int = 0, flags: int = 0) -> object:
    return _recv(self, size, flags), [], 0, None


def _send(self: socket.socket, stream: Stream, data: Any, flags: int = 0) -> int:
    view = memoryview(data).cast("B")
    sent = _transfer(self, socket.SO_SNDTIMEO, flags, lambda wait: stream.write(view, wait))
    # One message to the host is smaller than the buffer, and a blocking call sends everything.
    blocks = not flags & socket.MSG_DONTWAIT and self.gettimeout() is None
    with suppress(OSError):
        while sent < len(view) and (blocks or stream.writable()):
            rest = view[sent:]
            sent += _transfer(self, socket.SO_SNDTIMEO, flags, partial(stream.write, rest))
    return sent


def _sendto(self: socket.socket, data: Any, *rest: Any) -> int:
    """On a connection the address, which comes last, is ignored."""
    return self.send(data, *rest[:-1]) if self.type == socket.SOCK_STREAM else _refuse("UDP")


def _sendall(self: socket.socket, stream: Stream, data: Any, flags: int = 0) -> None:
    rest = memoryview(data).cast("B")
    while rest:
        rest = rest[_send(self, stream, rest, flags) :]


def _sendmsg(self: socket.socket, stream: Stream, buffers: Iterable[Any], *_: object) -> int:
    return _send(self, stream, b"".join(buffers))


def _shutdown(self: socket.socket, stream: Stream, how: int) -> None:
    if stream.peer is None and stream.backlog is None:
        raise streams.error_named("ENOTCONN")
    if how != socket.SHUT_RD:
        stream.is_shut_down = True
        host.notify("shutdown", id=stream.id)
    if how != socket.SHUT_WR:
        stream.ended = True


def _getsockname(self: socket.socket, stream: Stream) -> tuple[Any, ...]:
    return _shaped(self, stream.local or ("0.0.0.0", 0))


def _getpeername(self: socket.socket, stream: Stream) -> tuple[Any, ...]:
    if stream.peer is None:
        raise streams.error_named("ENOTCONN")
    return _shaped(self, stream.peer)


def _getsockopt(self: socket.socket, stream: Stream, level: int, option: int, *size: int) -> object:
    if (level, option) == (socket.SOL_SOCKET, socket.SO_ERROR):
        return streams.error_named(stream.take_error()).errno if stream.error else 0
    if (level, option) == (socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
        return int(stream.backlog is not None)
    return _Real.getsockopt(self, level, option, *size)


def _close(self: socket.socket) -> None:
    if (stream := by_descriptor.get(self.fileno())) is not None:
        linger = _Real.getsockopt(self, socket.SOL_SOCKET, socket.SO_LINGER, _LINGER.size)
        enabled, seconds = _LINGER.unpack(linger)
        stream.resets_on_close = bool(enabled) and seconds == 0
        streams.attach(self.fileno(), None)
    _Real.close(self)


def _if_simulated(name: str, method: Callable[..., object]) -> Callable[..., object]:
    real = getattr(_Real, name)

    def either(self: socket.socket, *arguments: object) -> object:
        stream = by_descriptor.get(self.fileno())
        if stream is None and name == "sendmsg" and self.type != socket.SOCK_STREAM:
            _refuse("UDP")
        return real(self, *arguments) if stream is None else method(self, stream, *arguments)

    return either


def _addresses(name: str) -> list[str]:
    try:
        return [str(ipaddress.ip_address(name))]
    except ValueError:
        pass
    lookup = Handle()
    host.notify("resolve", id=lookup.id, host=name)
    scheduler.block(lambda: lookup.last)
    lookup.close()
    assert lookup.last is not None
    if lookup.last.get("error") == "ETIMEDOUT":
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
    if lookup.last["event"] == "failed":
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return list(lookup.last["addresses"])


def _resolve(
    name: str | bytes | None,
    port: Any,
    family: int = 0,
    type: int = 0,
    proto: int = 0,
    flags: int = 0,
) -> list[Any]:
    text = _host_text(name)
    numeric = flags & ~socket.AI_ADDRCONFIG | socket.AI_NUMERICHOST
    if text and flags & socket.AI_NUMERICHOST:
        return _getaddrinfo(text, port, family, type, proto, numeric)
    if not text:
        return _getaddrinfo(None, port, family or socket.AF_INET, type, proto, numeric)
    addresses = _addresses(text)
    # One family is enough for a name: a server would otherwise bind its port twice.
    fitting = [address for address in addresses if (":" in address) == (family == socket.AF_INET6)]
    return _getaddrinfo((fitting or addresses)[0], port, family, type, proto, numeric)


def _reverse(address: str) -> tuple[str, list[str], list[str]]:
    return address, [], [address]


def install() -> None:
    """Replaces the methods of sockets, and name look-ups."""
    always: dict[str, Callable[..., object]] = {
        "bind": _bind,
        "listen": _listen,
        "connect": _connect,
        "connect_ex": _connect_ex,
        "recv": _recv,
        "recv_into": _recv_into,
        "recvfrom": lambda *arguments: (_recv(*arguments), None),
        "recvfrom_into": lambda *arguments: (_recv_into(*arguments), None),
        "sendto": _sendto,
        "_real_close": _close,
        "__del__": _close,
    }
    once_simulated: dict[str, Callable[..., object]] = {
        "_accept": _accept,
        "recvmsg": _recvmsg,
        "recvmsg_into": lambda *_: _refuse("`recvmsg_into`"),
        "send": _send,
        "sendall": _sendall,
        "sendmsg": _sendmsg,
        "shutdown": _shutdown,
        "getsockname": _getsockname,
        "getpeername": _getpeername,
        "getsockopt": _getsockopt,
    }
    for name, method in always.items():
        replace(socket.socket, name, method)
    for name, method in once_simulated.items():
        replace(socket.socket, name, _if_simulated(name, method))
    replace_function(socket, "dup", files.duplicating(_socket.dup))
    replace_function(socket, "close", files.close_descriptor)
    replace_function(_socket, "getaddrinfo", _resolve)
    replace_function(socket, "gethostname", lambda: host.start().host)
    replace_function(socket, "gethostbyname", lambda name: _addresses(name)[0])
    replace_function(socket, "gethostbyname_ex", lambda name: (name, [], _addresses(name)))
    replace_function(socket, "gethostbyaddr", _reverse)
    replace_function(socket, "getnameinfo", lambda address, _: (address[0], str(address[1])))
