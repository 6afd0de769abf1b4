#!/usr/bin/env python3
"""Prints the CPU time of one more seed of a stdio server, beside that of the server's own start.

Usage: seed_cost.py SIM-MCP [FLAG OF CHECK ...] -- COMMAND ...
"""

import resource
import subprocess
import sys
from statistics import median

# The first 40 seeds run the fixed workloads, some of which make many more calls than a usual run.
FIRST, FEW, LEAST_MORE, ROUNDS = 100, 2, 10, 3


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, input=b"", capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(binary: str, flags: list[str], server: list[str]) -> None:
    def check(seeds: int) -> float:
        options = ["--regressions", "off", "--jobs", "1", "--seeds", f"{FIRST}..{FIRST + seeds}"]
        return cpu_seconds([binary, "check", "server", *options, *flags, "--", *server])

    # This fills the interpreter's caches, and shows how many seeds take long enough to be timed.
    more = max(LEAST_MORE, int(10 / check(FEW)))
    seed = median((check(FEW + more) - check(FEW)) / more for _ in range(ROUNDS))
    start = median(cpu_seconds(server) for _ in range(ROUNDS))
    print(f"own start {start:.3g} s, a seed {seed:.3g} s: {seed / start:.2f} times the start")


if __name__ == "__main__":
    if "--" not in sys.argv[2:]:
        sys.exit(__doc__)
    divider = sys.argv.index("--")
    main(sys.argv[1], sys.argv[2:divider], sys.argv[divider + 1 :])
