"""TLS over simulated sockets. OpenSSL would use the real descriptor, so it gets buffers."""

import _ssl
import os
import socket
import ssl
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import host
from .patching import replace
from .streams import by_descriptor

# Names the certificate of the simulated APIs' authority, in a run that has any.
_AUTHORITY = "SIM_API_AUTHORITY"
_HEADER_SIZE = 5
_wrap_bio: Callable[..., Any] = getattr(_ssl._SSLContext, "_wrap_bio")  # noqa: B009


def _wrap_trusting(context: ssl.SSLContext, *arguments: Any, **options: Any) -> Any:
    """A program may have named its own authorities, which no variable then overrides."""
    authority = os.environ.get(_AUTHORITY)
    if authority and not vars(context).get(_AUTHORITY):
        vars(context)[_AUTHORITY] = True
        _ssl._SSLContext.load_verify_locations(context, authority)
    return _wrap_bio(context, *arguments, **options)


class _Connection:
    """Stands in for the `_ssl._SSLSocket` of a socket."""

    def __init__(
        self, context: ssl.SSLContext, sock: socket.socket, /, *rest: Any, **options: Any
    ) -> None:
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        vars(self).update(
            _socket=weakref.ref(sock),
            _incoming=incoming,
            _outgoing=outgoing,
            _record=bytearray(),
            _tls=_wrap_trusting(context, incoming, outgoing, *rest, **options),
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tls, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._tls, name, value)

    def do_handshake(self) -> None:
        self._complete(self._tls.do_handshake)

    def read(self, *arguments: object) -> object:
        return self._complete(self._tls.read, *arguments)

    def write(self, data: object) -> object:
        return self._complete(self._tls.write, data)

    def shutdown(self) -> object:
        self._complete(self._tls.shutdown)
        return self._socket()

    def _complete(self, operation: Callable[..., object], *arguments: object) -> object:
        while True:
            try:
                result = operation(*arguments)
            except ssl.SSLWantReadError:
                self._send()
                self._receive()
            except ssl.SSLError:
                with suppress(OSError):
                    self._send()  # The alert.
                raise
            else:
                self._send()
                return result

    def _send(self) -> None:
        owner, rest = self._socket(), memoryview(self._outgoing.read())
        while rest:
            rest = rest[by_descriptor[owner.fileno()].write(rest, owner.gettimeout() or None) :]

    def _receive(self) -> None:
        """Reads no further than the end of a record, as OpenSSL does, so that `select` is right."""
        record = self._record
        try:
            data = socket.socket.recv(self._socket(), _missing(record))
        except BlockingIOError:
            raise ssl.SSLWantReadError(ssl.SSL_ERROR_WANT_READ, "read did not complete") from None
        if not data:
            self._incoming.write_eof()
            return
        self._incoming.write(data)
        record += data
        if not _missing(record):
            record.clear()


def _missing(record: bytearray) -> int:
    """How many more bytes complete the header of `record`, or else all of it."""
    body = int.from_bytes(record[3:_HEADER_SIZE], "big") if len(record) >= _HEADER_SIZE else 0
    return _HEADER_SIZE + body - len(record)


def _wrap_socket(context: ssl.SSLContext, sock: socket.socket, *rest: Any, **options: Any) -> Any:
    if sock.family == socket.AF_UNIX:
        host.unsupported("it starts TLS on a socket pair", "use TCP")
    return _Connection(context, sock, *rest, **options)


def install() -> None:
    """Replaces what lies beneath `wrap_socket` and `wrap_bio`."""
    replace(ssl.SSLContext, "_wrap_socket", _wrap_socket)
    replace(ssl.SSLContext, "_wrap_bio", _wrap_trusting)
