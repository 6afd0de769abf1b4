#!/usr/bin/env python3
"""Prints how many seeds the search needs for each known bug, beside the uniform baseline.

Arguments pick groups: race, examples, rmcp, guests. docs/search.md has the method.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

ROOT = Path(__file__).resolve().parent.parent
WORKSPACE = ("build", "--workspace", "--examples", "--test", "command")
MOST_SEEDS = 100
MOST_DEPARTURES = 3
LEAST_GAIN = 10


@dataclass(frozen=True)
class Bug:
    name: str
    command: list[str]
    starts: range = range(0, 10_000, 500)
    cap: int = 20_000


@dataclass(frozen=True)
class Found:
    seed: int
    departures: int


@dataclass(frozen=True)
class Row:
    name: str
    seeds: float
    worst: int
    departures: int | None
    baseline: float


def run(command: list[str], **variables: str) -> str:
    environment = {**os.environ, "SIM_MEASURE": "1", "SIM_REGRESSIONS": "off", **variables}
    ran = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if ran.returncode not in (0, 1):
        sys.exit(f"{' '.join(command)} failed:\n{ran.stdout}{ran.stderr}")
    return ran.stdout


def build(*arguments: str) -> dict[str, str]:
    """Returns the executables that cargo makes, by name."""
    command = ["cargo", *arguments, "--release", "--locked", "--message-format=json"]
    lines = run(command, CARGO_TARGET_DIR=str(ROOT / "target")).splitlines()
    made = [artifact for artifact in map(json.loads, lines) if artifact.get("executable")]
    return {artifact["target"]["name"]: artifact["executable"] for artifact in made}


def tests(binary: str, pattern: str) -> list[str]:
    lines = run([binary, "--list", "--format=terse", pattern]).splitlines()
    return [line.removesuffix(": test") for line in lines]


def race() -> Iterator[Bug]:
    binary = build(*WORKSPACE)["sim-mcp"]
    scenario = "examples/scenarios/sampling-race.toml"
    yield Bug("the sampling race", [binary, "run", scenario, "--json"])


def examples() -> Iterator[Bug]:
    made = build(*WORKSPACE)
    for folder in sorted((ROOT / "examples/regressions").iterdir()):
        for case in sorted(folder.glob("*.toml")) if folder.name in made else []:
            yield Bug(f"{folder.name}: {case.stem}", [made[folder.name], case.stem])


def rmcp() -> Iterator[Bug]:
    for manifest in sorted(ROOT.glob("tests/rmcp/*/Cargo.toml")):
        (binary,) = build("test", "--no-run", "--manifest-path", str(manifest)).values()
        for test in tests(binary, "::hunt"):
            name = f"rmcp {manifest.parent.name}: {test.split('::')[-2]}"
            yield Bug(name, [binary, "--exact", test, "--nocapture"])


def guests() -> Iterator[Bug]:
    binary = build(*WORKSPACE)["command"]
    for test in tests(binary, "check::proof::"):
        name = f"guest: {test.split('::')[-1].replace('_', ' ')}"
        yield Bug(name, [binary, "--exact", test, "--nocapture"], range(0, 300, 100), 300)


def first_failure(bug: Bug, first: int, end: int, search: dict[str, str]) -> Found | None:
    """Sweeps in growing stretches, since not every command stops at its first failure."""
    stretch = 16
    while first < end:
        last = min(first + stretch, end)
        output = run(bug.command, SIM_SEEDS=f"{first}..{last}", SIM_JOBS="1", **search)
        summary = json.JSONDecoder().raw_decode(output, output.index('{"'))[0]
        if summary["verdict"] == "unsupported":
            sys.exit(f"{bug.name}: {summary['findings']}")
        errors = [finding for finding in summary["findings"] if finding["level"] == "error"]
        if errors:
            return Found(int(errors[0]["seed"]), len(errors[0]["departures"]))
        first, stretch = last, min(2 * stretch, bug.cap // 8)
    return None


def from_each_start(bug: Bug, **search: str) -> tuple[list[int], list[int]]:
    """Returns the seeds to first failure from each start, and the sizes of the shrunk cases."""
    counts, sizes, swept = [], [], 0
    found = None
    for start in bug.starts:
        # A seed means the same in any sweep, so no seed is run twice.
        if found is None or found.seed < start:
            found = first_failure(bug, max(start, swept), start + bug.cap, search)
            swept = found.seed if found else start + bug.cap
        counts.append(found.seed - start + 1 if found else bug.cap)
        sizes += [found.departures] if found else []
    return counts, sizes


def measure(bug: Bug) -> Row:
    counts, sizes = from_each_start(bug)
    baseline, _ = from_each_start(bug, SIM_SEARCH="uniform")
    return Row(bug.name, median(counts), max(counts), max(sizes, default=None), median(baseline))


def main(wanted: list[str]) -> None:
    groups = {group.__name__: group for group in (race, examples, rmcp, guests)}
    if unknown := set(wanted) - set(groups):
        sys.exit(f"no group is called {unknown.pop()}; there are {', '.join(groups)}")
    bugs = [bug for name in wanted or groups for bug in groups[name]()]
    print("| Bug | Median | Worst | Departures | Baseline |\n|---|--:|--:|--:|--:|")
    rows = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for row in pool.map(measure, bugs):
            rows.append(row)
            cells = [row.name, f"{row.seeds:g}", row.worst, row.departures, f"{row.baseline:g}"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    harder = sorted(rows, key=lambda row: row.baseline)[len(rows) // 2 :]
    gain = geometric_mean(row.baseline / row.seeds for row in harder)
    quick = sum(row.seeds <= MOST_SEEDS for row in rows)
    small = sum(row.departures is not None and row.departures <= MOST_DEPARTURES for row in rows)
    print(
        f"\nOf {len(rows)} bugs, {quick} have a median of at most {MOST_SEEDS} seeds, and {small} "
        f"always shrink to at most {MOST_DEPARTURES} departures.\nOver the harder {len(harder)}, "
        f"the baseline needs {gain:.1f} times as many seeds; the aim is {LEAST_GAIN}."
    )


if __name__ == "__main__":
    main(sys.argv[1:])
