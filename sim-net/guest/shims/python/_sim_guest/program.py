"""Runs the program as the interpreter would, from its arguments to its exit status."""

import atexit
import ctypes
import gc
import io
import os
import pathlib
import pkgutil
import runpy
import sys
import weakref
from contextlib import suppress
from types import ModuleType
from typing import Any, NoReturn

from . import host, stacks, threads
from .patching import replace_function

_early_files: list[weakref.ref[Any]] = []


def run(arguments: list[str]) -> NoReturn:
    """Runs `SCRIPT ...`, `-m MODULE ...` or `-c CODE ...`."""
    del sys.orig_argv[-len(arguments) - 1]  # The shim's own script.
    replace_function(os, "_exit", lambda code: host.leave("exit", code=code & 0xFF))
    # Once a run is joined, the collector no longer lists what was made before.
    host.before_start.append(lambda: _early_files.extend(map(weakref.ref, _buffered_files())))
    status: dict[str, object] = {"code": 0}
    try:
        execute(arguments)
    except SystemExit as request:
        status = {"code": _exit_code(request.code)}
    except BaseException as error:
        _show(error)
        status = {"signal": "SIGINT"} if isinstance(error, KeyboardInterrupt) else {"code": 1}
    try:
        threads.wait_for_others()
    except BaseException as error:
        _show(error)
    atexit._run_exitfuncs()
    host.start()
    opened: list[Any] = [early() for early in _early_files] + _buffered_files()
    for file in (*opened, sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            file.flush()
    ctypes.CDLL(None).fflush(None)  # What native code has printed through the C library.
    host.leave("exit", **status)


def execute(arguments: list[str]) -> None:
    """Runs the main module, and no more."""
    first, *rest = arguments
    if first == "-m":
        _prepare([first, *rest[1:]], os.getcwd())
        vars(runpy)["_run_module_as_main"](rest[0])
    elif first == "-c":
        exec(compile(rest[0], "<string>", "exec"), vars(_prepare([first, *rest[1:]], "")))
    else:
        script = os.path.abspath(first)
        is_archive = pkgutil.get_importer(script) is not None
        source = b"" if is_archive else pathlib.Path(script).read_bytes()
        folder = script if is_archive else os.path.dirname(os.path.realpath(script))
        module = _prepare(arguments, folder)
        if is_archive:
            vars(runpy)["_run_module_as_main"]("__main__", alter_argv=False)
        else:
            module.__file__ = script
            exec(compile(source, script, "exec"), vars(module))


def _prepare(argv: list[str], search_first: str) -> ModuleType:
    sys.argv[:] = argv
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, search_first)
    module = sys.modules["__main__"] = ModuleType("__main__")
    return module


def _exit_code(code: object) -> int:
    if code is None or isinstance(code, int):
        return (code or 0) & 0xFF
    print(code, file=sys.stderr)
    return 1


def _show(error: BaseException) -> None:
    frames = error.__traceback__
    while frames is not None and stacks.is_runtime(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)


def _buffered_files() -> list[Any]:
    """The interpreter flushes these as it tears down, which is too slow to do for every run."""
    names = {"TextIOWrapper", "BufferedWriter", "BufferedRandom"}
    found = (thing for thing in gc.get_objects() if type(thing).__name__ in names)
    return [thing for thing in found if isinstance(thing, io.IOBase)]
