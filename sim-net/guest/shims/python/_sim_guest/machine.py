"""What the program is told about its machine, its process and its threads: alike in every run."""

import _thread
import itertools
import os
import platform
import resource
import threading
import time
from collections.abc import Callable

from . import host, stacks
from .patching import replace, replace_function

_PROCESSORS = 4
_RESIDENT_KIBIBYTES = 64 * 1024

_uname = os.uname()
_this_thread = threading.local()
# Above every process id of the simulation.
_native_ids = itertools.count(4_100_000)


def _native_id() -> int:
    """`threading.get_ident` stays real: it is an address, which native code may follow."""
    if threading.get_ident() == threading.main_thread().ident:
        # Some releases ask right after a fork. The main thread gets its id once the run is joined.
        return 0 if host.is_joining() else os.getpid()
    number: int = vars(_this_thread).setdefault("id", next(_native_ids))
    return number


def _times() -> os.times_result:
    return os.times_result((time.process_time(), 0.0, 0.0, 0.0, time.monotonic()))


def _usage(who: int) -> resource.struct_rusage:
    seconds = 0.0 if who == resource.RUSAGE_CHILDREN else time.process_time()
    return resource.struct_rusage((seconds, 0.0, _RESIDENT_KIBIBYTES, *[0] * 13))


def _system_names() -> os.uname_result:
    # Modules ask which system this is as they load, and that must not end the shared start-up.
    is_early = host.is_waiting() and stacks.file_being_imported() is not None
    name = "localhost" if is_early else host.start().host
    return os.uname_result((_uname.sysname, name, *_uname[2:]))


def install() -> None:
    """Replaces the ways to ask about the machine, the process's use of it, and thread ids."""
    for module in (_thread, threading):
        replace_function(module, "get_native_id", _native_id)
    host.on_start.append(lambda start: replace(threading.main_thread(), "_native_id", start.pid))
    replacements: dict[str, Callable[..., object]] = {
        "cpu_count": lambda: _PROCESSORS,
        "getloadavg": lambda: (0.0, 0.0, 0.0),
        "sched_getaffinity": lambda _pid: set(range(_PROCESSORS)),
        "times": _times,
        "uname": _system_names,
    }
    for name, function in replacements.items():
        replace_function(os, name, function)
    replace_function(platform, "node", lambda: host.start().host)
    host.on_start.append(lambda _: replace(platform, "_uname_cache", None))
    replace_function(resource, "getrusage", _usage)
