"""Reads llvm-cov's JSON, and fails unless each shipped source file is covered well enough."""

import json
import sys
from pathlib import Path
from typing import Any

REQUIRED_PERCENT = 90
ROOT = Path(__file__).resolve().parent.parent
SHIPPED = ("sim-core", "sim-net", "sim-mcp")

# A file that cannot be measured, and why.
EXCLUDED = {
    "sim-mcp/src/check/expected.rs": "its third function is `Debug` for a private type",
    "sim-net/guest/src/real/lifeline.rs": "its sixth function needs /bin/sh or a write to fail",
    "sim-net/guest/src/self_test.rs": "two functions need a write to fail, or a panic of ours",
    "sim-net/syscall/src/linux/mod.rs": "the rest needs a real file or a ptrace call to fail",
    "sim-net/tokio/src/linux/hooks/system.rs": "an async closure that runs is counted as not run",
    "sim-net/tokio/src/linux/hooks/threads.rs": "async closures that run are counted as not run",
    "sim-net/tokio/src/linux/isolation/mod.rs": "its sixth line needs a parent to die in a fork",
    "sim-net/tokio/src/linux/isolation/zygote.rs": "the rest needs fork, wait or memfd to fail",
}


def compile_time_lines(path: Path, functions: list[Any]) -> list[int]:
    """The length of each `const fn` that never ran, since only the compiler calls it."""
    source = path.read_text().splitlines()
    lengths, ran = {}, set()
    for function in functions:
        start, end = function["regions"][0][0], max(region[2] for region in function["regions"])
        if function["count"] > 0:
            ran.add(start)
        elif "const fn " in source[start - 1]:
            lengths[start] = end - start + 1
    return [length for start, length in lengths.items() if start not in ran]


def main(report: Path) -> int:
    data = json.loads(report.read_text())["data"][0]
    measured, short = 0, 0
    for file in data["files"]:
        path = Path(file["filename"]).resolve().relative_to(ROOT)
        if path.parts[0] not in SHIPPED or "src" not in path.parts:
            continue
        if reason := EXCLUDED.get(str(path)):
            print(f"{path}: excluded, because {reason}")
            continue
        measured += 1
        lines, functions = file["summary"]["lines"], file["summary"]["functions"]
        own = [it for it in data["functions"] if it["filenames"][0] == file["filename"]]
        unmeasured = compile_time_lines(ROOT / path, own)
        lines["count"] -= sum(unmeasured)
        functions["count"] -= len(unmeasured)
        if any(100 * it["covered"] < REQUIRED_PERCENT * it["count"] for it in (lines, functions)):
            short += 1
            missed = sorted({at[0] for at in file["segments"] if at[2] == 0 and at[3] and at[4]})
            print(
                f"{path}: {lines['covered']} of {lines['count']} lines, "
                f"{functions['covered']} of {functions['count']} functions; "
                f"not run: {' '.join(map(str, missed))}"
            )
    totals = data["totals"]
    print(
        f"{short} of {measured} files are under {REQUIRED_PERCENT}%; in all, "
        f"{totals['lines']['percent']:.1f}% of lines and "
        f"{totals['functions']['percent']:.1f}% of functions"
    )
    return int(short > 0 or measured == 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
