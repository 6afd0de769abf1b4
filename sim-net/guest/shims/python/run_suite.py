"""Runs pytest or unittest with our reporter in it: `python run_suite.py (SCRIPT | -m NAME) ...`.

It works as a guest, and also without the shim, to see whether a test fails for real.
"""

import sys

from _sim_guest import program
from _sim_guest.suite import processes, unittest_result


def main() -> None:
    """Starts the runner as its command line would have."""
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    if "_sim_guest.children" in sys.modules:  # Only a guest has it.
        processes.install()
    arguments = sys.argv[1:]
    if arguments[:2] == ["-m", "unittest"]:
        unittest_result.install()
    else:
        arguments.insert(2 if arguments[0] == "-m" else 1, "-p_sim_guest.suite.pytest_plugin")
    program.execute(arguments)


main()
