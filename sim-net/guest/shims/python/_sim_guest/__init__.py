"""The Python shim. It swaps what lies beneath asyncio and threading, which run unchanged."""

import importlib

# Each part is imported only once those before it are in place, because the library modules
# that it imports bind locks, clocks and system calls when they load.
_PARTS = (
    "hashing",
    "machine",
    "threads",
    "clock",
    "entropy",
    "files",
    "polling",
    "sockets",
    "tls",
    "probes",
    "signals",
    "processes",
    "children",
    "libraries",
    "loops",
    "scratch",
    "triggers",
)


def install() -> None:
    """Replaces every source of time, entropy and I/O."""
    for part in _PARTS:
        importlib.import_module(f"{__name__}.{part}").install()
