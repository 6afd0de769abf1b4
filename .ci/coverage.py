"""Reads llvm-cov's JSON, and fails unless each shipped source file is covered well enough."""

import json
import sys
from pathlib import Path

REQUIRED_PERCENT = 90
ROOT = Path(__file__).resolve().parent.parent
SHIPPED = ("sim-core", "sim-net", "sim-mcp")

# A file that cannot be measured, and why.
EXCLUDED = {
    "sim-mcp/src/check/hygiene/mod.rs": "its one function runs at compile time",
    "sim-mcp/src/check/outcome/mod.rs": "its one function runs at compile time",
    "sim-net/guest/src/real/lifeline.rs": "its sixth function needs /bin/sh or a write to fail",
    "sim-net/tokio/src/linux/isolation/mod.rs": "its sixth line needs a parent to die in a fork",
    "sim-net/tokio/src/linux/isolation/zygote.rs": "the rest needs fork, wait or memfd to fail",
}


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
        if min(lines["percent"], functions["percent"]) < REQUIRED_PERCENT:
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
