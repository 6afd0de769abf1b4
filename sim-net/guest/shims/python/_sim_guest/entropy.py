"""Seeded entropy."""

import multiprocessing
import os
import random
import uuid
from collections.abc import Callable
from typing import Any

from . import host
from .patching import replace, replace_function

_source = random.Random(0)
_seed = random.Random.seed
_shared = vars(random)["_inst"]
_is_seeded_by_program = False


def _urandom(size: int, flags: int = 0) -> bytes:
    if not host.is_loading_library():
        host.start()
    return _source.randbytes(size)


def _seed_from_source(generator: random.Random, a: Any = None, version: int = 2) -> None:
    global _is_seeded_by_program
    if generator is _shared:
        _is_seeded_by_program = a is not None
    _seed(generator, _urandom(32) if a is None else a, version)


def _in_run(function: Callable[..., object]) -> Callable[..., object]:
    def drawing(*arguments: object, **options: object) -> object:
        if not host.is_loading_library():
            host.start()
        return function(*arguments, **options)

    return drawing


def reseed(seed: str) -> None:
    """Starts all entropy afresh, but for a `random.seed` that the program has chosen."""
    _seed(_source, seed)
    if not _is_seeded_by_program:
        _shared.seed()


def _begin(start: host.Start) -> None:
    reseed(start.seed)
    multiprocessing.current_process().authkey = _urandom(32)


def install() -> None:
    """Replaces the sources of `random`, `secrets` and `uuid`."""
    replace_function(os, "urandom", _urandom)
    replace_function(os, "getrandom", _urandom)
    replace(random, "_urandom", _urandom)
    replace(random.Random, "seed", _seed_from_source)
    _seed(_shared, 0)
    for name in random.__all__:
        if hasattr(_shared, name):
            replace_function(random, name, _in_run(getattr(_shared, name)))
    replace(uuid, "_generate_time_safe", None)
    replace(uuid, "getnode", lambda: 0x020000000001)
    host.on_start.append(_begin)
