"""Gives objects a seeded hash, so that a set of them does not iterate in address order."""

import ctypes
from _random import Random
from weakref import ref

from . import host
from .patching import replace_in_builtin_type

_WORD = ctypes.sizeof(ctypes.c_void_p)
# `tp_hash` follows the object header, the size and twelve other fields of a type.
_HASH_SLOT = object.__basicsize__ + 13 * _WORD

_order = Random(0)
_hashes: dict[int, tuple[int, ref[object]]] = {}


def _seeded_hash(instance: object) -> int:
    address = id(instance)
    known = _hashes.get(address)
    if known is not None:
        return known[0]
    if not type(instance).__weakrefoffset__:
        # Nothing would tell us when the address is used again. Equal hashes are slow but stable.
        return hash(type(instance).__name__)
    value = _order.getrandbits(60)
    _hashes[address] = (value, ref(instance, lambda _: _hashes.pop(address, None)))
    return value


def _slot(owner: type) -> ctypes.c_void_p:
    return ctypes.c_void_p.from_address(id(owner) + _HASH_SLOT)


def adopt(owner: type) -> None:
    """Extends the seeded hash to a type that is written in C, or was defined before `install`."""
    if _slot(owner).value == _slot(object).value:
        _slot(owner).value = _slot(type("Later", (), {})).value


def reseed(seed: str) -> None:
    """Starts the order of the hashes to come afresh."""
    _order.seed(int(seed[:32], 16))


def install() -> None:
    """Changes the default hash of every class that is defined from now on."""
    replace_in_builtin_type(object, "__hash__", _seeded_hash)
    host.on_start.append(lambda start: reseed(start.seed))
