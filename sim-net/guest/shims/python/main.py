"""Runs an unmodified Python program as a guest: `python main.py (SCRIPT | -m NAME | -c CODE) ...`.

This file stays readable to interpreters that are too old for the rest, so that it can say so.
"""

import os
import sys


def refuse(reason: str) -> None:
    """Tells the host that this interpreter cannot be a guest."""
    import json

    what = "Python " + sys.version.split()[0] + " cannot be a guest (" + reason + ")"
    notice = {"op": "unsupported", "what": what, "advice": "use CPython 3.10 to 3.15"}
    os.write(3, json.dumps(notice).encode() + b"\n")
    os._exit(1)


def main() -> None:
    """Puts the simulation beneath the standard library, then runs the program."""
    if sys.hexversion < 0x030A0000 or sys.implementation.name != "cpython":
        refuse("it is too old, or not CPython")
    # Python's own entry would be this folder's real path, which is random and shows in tracebacks.
    sys.path[: 0 if getattr(sys.flags, "safe_path", False) else 1] = [os.path.dirname(__file__)]
    # The shim's folder is ours, and every start after the first gains from its bytecode.
    wish, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        import _sim_guest

        _sim_guest.install()
        from _sim_guest import program
    except Exception as error:
        refuse(repr(error))
    sys.dont_write_bytecode = wish
    del sys.path[0]
    program.run(sys.argv[1:])


main()
