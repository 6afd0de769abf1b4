"""`multiprocessing.Process`, with which tests often start a server.

A guest cannot fork, so the process is a new guest that is sent its target, as under the start
method `spawn`. A test that needs more than that fails in the calm run, and is left out.
"""

import io
import json
import multiprocessing.context
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from typing import Any

from .. import host
from ..patching import replace
from . import link

# All that comes before the first read is the same for each test, so a fork server shares it.
_CHILD = """
import importlib, json, multiprocessing, os, pickle, sys
sys.path[:] = json.loads(sys.argv[1])
importlib.import_module(sys.argv[2])
variables, process = pickle.load(sys.stdin.buffer)
os.environ.clear()
os.environ.update(variables)
multiprocessing.process._current_process = process
process.run()
"""
_PLAIN_MODULES = ("multiprocessing.context", "multiprocessing.process")
_ADVICE = "give it a function of a module, and plain values"

_first_variables = dict(os.environ)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        kind = type(value)
        if kind.__module__.startswith("multiprocessing.") and kind.__module__ not in _PLAIN_MODULES:
            host.unsupported(f"it shares a `{kind.__name__}` with another process", _ADVICE)
        return NotImplemented


class _Popen(subprocess.Popen[bytes]):
    """What a `Process` expects of its start method."""

    sentinel = None

    def __init__(self, process: Any) -> None:
        pickled = io.BytesIO()
        multiprocessing.context.set_spawning_popen(self)  # type: ignore[arg-type]
        try:
            _Pickler(pickled).dump((dict(os.environ), process))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            host.unsupported(f"it starts a `Process` that needs a fork ({error})", _ADVICE)
        finally:
            multiprocessing.context.set_spawning_popen(None)
        link.report("note", text="each multiprocessing.Process is spawned, and not forked")
        module = getattr(process._target or type(process), "__module__", None) or "builtins"
        words = [sys.executable, "-c", _CHILD, json.dumps(sys.path), module]
        quiet = subprocess.DEVNULL
        super().__init__(
            words, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env=_first_variables
        )
        assert self.stdin is not None
        with suppress(BrokenPipeError), self.stdin:
            self.stdin.write(pickled.getvalue())

    def wait(self, timeout: float | None = None) -> Any:
        with suppress(subprocess.TimeoutExpired):
            return super().wait(timeout)
        return None

    def close(self) -> None:
        pass


def install() -> None:
    """Replaces every start method."""
    for name in ("ForkProcess", "ForkServerProcess", "SpawnProcess"):
        replace(getattr(multiprocessing.context, name), "_Popen", staticmethod(_Popen))
