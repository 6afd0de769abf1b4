"""Gives objects a seeded hash, so that a set of them does not iterate in address order."""

import ctypes
import gc
from _random import Random
from weakref import ref

from . import host
from .patching import replace_in_builtin_type

_WORD = ctypes.sizeof(ctypes.c_void_p)
# `tp_hash` follows the object header, the size and twelve other fields of a type.
_HASH_SLOT = object.__basicsize__ + 13 * _WORD
_IMMUTABLE_TYPE_FLAG = 1 << 8

_order = Random(0)
_hashes: dict[int, tuple[int, ref[object]]] = {}


def _seeded_hash(instance: object) -> int:
    known = _hashes.get(id(instance))
    if known is not None:
        return known[0]
    if not type(instance).__weakrefoffset__:
        # Nothing would tell us when the address is used again. Equal hashes are slow but stable.
        return hash(type(instance).__name__)
    return _remember(instance, _order.getrandbits(60))


def _remember(instance: object, value: int) -> int:
    address = id(instance)
    _hashes[address] = (value, ref(instance, lambda _: _hashes.pop(address, None)))
    return value


def _slot(owner: type) -> ctypes.c_void_p:
    return ctypes.c_void_p.from_address(id(owner) + _HASH_SLOT)


def _hashes_by_address(owner: type) -> bool:
    return _slot(owner).value == _slot(object).value


def adopt(*owners: type) -> None:
    """Extends the seeded hash to types that are written in C, or were defined before `install`."""
    seeded = _slot(type("Later", (), {})).value
    for owner in filter(_hashes_by_address, owners):
        _slot(owner).value = seeded


def _adopt_earlier_classes() -> None:
    """Adopts the classes of the modules that are loaded already, such as `threading.Event`."""
    everything = gc.get_objects()
    # Without a weak reference an instance could not keep its hash. Classes keep address hashes.
    earlier = {
        id(owner): owner
        for owner in everything
        if issubclass(type(owner), type)
        and not owner.__flags__ & _IMMUTABLE_TYPE_FLAG
        and owner.__weakrefoffset__
        and not issubclass(owner, type)
        and _hashes_by_address(owner)
    }
    # An instance that exists may be in a set, so its hash must not change.
    for instance in everything:
        if id(type(instance)) in earlier:
            _remember(instance, hash(instance))
    adopt(*earlier.values())


def reseed(seed: str) -> None:
    """Starts the order of the hashes to come afresh."""
    _order.seed(int(seed[:32], 16))


def install() -> None:
    """Changes the default hash of later Python classes, and of earlier ones that allow it."""
    replace_in_builtin_type(object, "__hash__", _seeded_hash)
    _adopt_earlier_classes()
    host.on_start.append(lambda start: reseed(start.seed))
