#!/usr/bin/env python3
"""Builds the benchmark and prints its tables. Arguments pick rows by their workload's name.

Contenders take turns, and each figure is the median of its rounds, in CPU time.
"""

import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
TARGET = HERE.parent.parent / "target"
ROUNDS = 7
SECONDS_PER_SAMPLE = 0.3
PEERS = ("turmoil", "madsim")


@dataclass(frozen=True)
class Row:
    title: str
    workload: str
    size: int = 1
    operations: int = 1
    ours: str = "ours"
    others: tuple[str, ...] = PEERS


@dataclass(frozen=True)
class Usage:
    cpu: float
    wall: float
    kibibytes: int


ROWS = [
    Row("empty run, 3 nodes", "empty"),
    Row("1,000 tasks x 1,000 yields, per yield", "yield", 1000, 1_000_000),
    Row("1,000 tasks x 100 sleeps, per sleep", "sleep", 1000, 100_000),
    Row("TCP ping-pong, 64 B, per round trip", "ping-pong", operations=10_000),
    Row("3 nodes idle into a 60 s timeout", "idle"),
    Row("200 nodes x 100 round trips", "nodes", 200),
    Row("rmcp with one 60 s timeout", "rmcp", ours="ours-tokio", others=("turmoil",)),
    Row("the race, checker on, per seed", "race", others=("bare-hyper",)),
]
SCALING = [
    ("sleep", "tasks", 1000),
    ("nodes", "nodes", 200),
    ("calls", "calls", 100),
    ("payload", "bytes", 1_000_000),
]


def build() -> None:
    command = ["cargo", "build", "--quiet", "--release", "--target-dir"]
    subprocess.run([*command, TARGET], cwd=HERE, check=True)
    flags = {**os.environ, "RUSTFLAGS": "--cfg madsim"}
    subprocess.run(
        [*command, TARGET / "madsim", "-p", "sim-bench-madsim"], cwd=HERE, env=flags, check=True
    )


def run(contender: str, workload: str, size: int, runs: int, jobs: int = 1) -> Usage:
    binary = TARGET / (
        "madsim/release/sim-bench-madsim" if contender == "madsim" else f"release/{contender}"
    )
    arguments = [str(binary), workload, str(size), str(runs)]
    started = time.perf_counter()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = subprocess.check_output(arguments, env={"SIM_JOBS": str(jobs)}).split()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Usage(cpu, time.perf_counter() - started, int(peak[0]) if peak else 0)


def seconds_for_more(contender: tuple[str, str, int], runs: int) -> float:
    """Leaves out the first run, in which a sweep also lists every choice point."""
    return run(*contender, 1 + runs).cpu - run(*contender, 1).cpu


def seconds_per_run(contenders: list[tuple[str, str, int]]) -> list[float]:
    counts, samples = [], []
    for contender in contenders:
        # A shorter sample would be lost in the noise of the first run, which is subtracted.
        runs, least = 1, max(SECONDS_PER_SAMPLE, run(*contender, 1).cpu)
        while (cpu := seconds_for_more(contender, runs)) < least:
            runs = max(2 * runs, int(runs * least / max(cpu, least / 10)))
        counts.append(runs)
        samples.append([cpu / runs])
    for _ in range(ROUNDS - 1):
        for index, (contender, runs) in enumerate(zip(contenders, counts, strict=True)):
            samples[index].append(seconds_for_more(contender, runs) / runs)
    return [median(rounds) for rounds in samples]


def readable(seconds: float) -> str:
    scale, unit = next(
        it for it in [(1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")] if seconds * it[0] >= 1
    )
    return f"{seconds * scale:.3g} {unit}"


def compare(rows: list[Row]) -> None:
    print("| Workload | Ours | Others, and their time over ours |\n|---|---|---|")
    for row in rows:
        ours, *others = seconds_per_run(
            [(it, row.workload, row.size) for it in (row.ours, *row.others)]
        )
        cells = [
            f"{name} {readable(seconds / row.operations)} (**{seconds / ours:,.2f}**)"
            for name, seconds in zip(row.others, others, strict=True)
        ]
        print(
            f"| {row.title} | {readable(ours / row.operations)} | {'; '.join(cells)} |", flush=True
        )


def scale() -> None:
    print("\n| Ten times | Time | Peak memory |\n|---|---|---|")
    for workload, noun, size in SCALING:
        small, large = seconds_per_run([("ours", workload, size), ("ours", workload, 10 * size)])
        memory = (
            run("ours", workload, 10 * size, 1).kibibytes / run("ours", workload, size, 1).kibibytes
        )
        print(f"| {size:,} {noun} | {large / small:.1f} | {memory:.1f} |", flush=True)
    few, many = (run("ours", "idle", 1, seeds).kibibytes for seeds in (100_000, 1_000_000))
    print(f"| 100,000 seeds | | {many / few:.2f} |")
    walls = [[run("ours", "race", 1, 1000, jobs).wall for jobs in (1, 2)] for _ in range(ROUNDS)]
    one, two = (median(column) for column in zip(*walls, strict=True))
    print(f"\nTwo jobs sweep the race {one / two:.2f} times as fast as one, in wall time.")


if __name__ == "__main__":
    wanted = sys.argv[1:]
    build()
    compare([row for row in ROWS if not wanted or row.workload in wanted])
    if not wanted or "scale" in wanted:
        scale()
