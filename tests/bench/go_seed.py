#!/usr/bin/env python3
"""Prints the CPU time of one seed of a Go server, beside that of the server's native start.

It needs `go` on the PATH. The argument is a release build of `sim-mcp`.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "programs/syscall/seats.go"
FEW, MANY, STARTS = 100, 500, 100


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = f"{folder}/seats"
        subprocess.run(["go", "build", "-o", server, SOURCE], check=True)
        check = [sys.argv[1], "check", "server", "--regressions", "off", "--jobs", "1", "--seeds"]
        few, many = (cpu_seconds([*check, str(seeds), "--", server]) for seeds in (FEW, MANY))
        start = sum(cpu_seconds([server]) for _ in range(STARTS)) / STARTS
    seed = (many - few) / (MANY - FEW)
    print(f"a seed: {seed * 1000:.1f} ms, {seed / start:.1f} times the native start")


if __name__ == "__main__":
    main()
