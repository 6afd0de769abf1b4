#!/usr/bin/env python3
"""Runs `sim-mcp check` on each program of the manifest, and prints both error rates.

Exits with 1 if under 95% of the defects were found, or if any correct program failed.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from manifest import FOLDER, GROUPS, Program, load

LEAST_FOUND_PERCENT = 95
BAD_INPUT = 2


@dataclass(frozen=True)
class Finding:
    level: str
    rule: str
    party: str | None

    def __str__(self) -> str:
        return f"{self.level} {self.rule}:{self.party or ''}"


@dataclass(frozen=True)
class Verdict:
    """What `sim-mcp check` said. A finding's consequences are left out."""

    status: int
    findings: list[Finding]
    stderr: str

    def __str__(self) -> str:
        said = ", ".join(dict.fromkeys(map(str, self.findings)))
        return f"exit {self.status}; {said or ' '.join(self.stderr.split())[:200] or 'no finding'}"


def is_right(program: Program, verdict: Verdict) -> bool:
    errors = [finding for finding in verdict.findings if finding.level == "error"]
    if not program.is_defect:
        return verdict.status == 0 and not errors
    if verdict.status == BAD_INPUT:
        return bool(program.refusal) and program.refusal in verdict.stderr
    if verdict.status not in (0, 1) or (errors and verdict.status == 0):
        return False
    if any(finding.party not in (program.party, None) for finding in errors):
        return False
    candidates = verdict.findings if program.warning else errors
    return any(it.rule in program.rules and it.party == program.party for it in candidates)


def command_line(program: Program, binary: str, seeds: int) -> list[str]:
    flags = [*shlex.split(program.check), "--regressions", "off", "--seeds", str(seeds)]
    return [binary, "check", *flags, "--", *shlex.split(program.command)]


def check(command: list[str]) -> Verdict:
    divider = command.index("--")
    command = [*command[:divider], "--jobs", "1", "--json", *command[divider:]]
    # These variables would change the sweep, or the programs.
    steering = ("SIM_", "PORT", "SECONDS_PER_MINUTE")
    env = {name: value for name, value in os.environ.items() if not name.startswith(steering)}
    ran = subprocess.run(command, cwd=FOLDER, env=env, capture_output=True, text=True)
    listed = json.loads(ran.stdout).get("findings", []) if ran.stdout.strip() else []
    findings = [Finding(it["level"], it["rule"], it["party"]) for it in listed]
    return Verdict(ran.returncode, findings, ran.stderr)


def summarize(verdicts: list[tuple[Program, Verdict]]) -> bool:
    """Prints the rate of each group, and says whether the target is met."""
    for group in GROUPS:
        outcomes = [is_right(*pair) for pair in verdicts if pair[0].group == group]
        if outcomes:
            wrong, total = outcomes.count(False), len(outcomes)
            kind = "false alarms" if group == "correct" else "missed"
            print(f"{group}: {wrong} of {total} {kind} ({wrong / total:.1%})")
    found = [is_right(*pair) for pair in verdicts if pair[0].is_defect]
    passed = [is_right(*pair) for pair in verdicts if not pair[0].is_defect]
    return all(passed) and 100 * sum(found) >= LEAST_FOUND_PERCENT * len(found)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", metavar="FILTER", help="a part of GROUP.NAME")
    parser.add_argument("--binary", default=str(FOLDER.parents[1] / "target/debug/sim-mcp"))
    parser.add_argument("--seeds", type=int, default=60)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="programs at a time")
    options = parser.parse_args()
    if not (located := shutil.which(options.binary)):
        parser.error(f"{options.binary} is not an executable")
    if min(options.seeds, options.jobs) < 1:
        parser.error("--seeds and --jobs must be at least 1")
    binary = os.path.abspath(located)

    def measure(program: Program) -> tuple[Program, Verdict, float]:
        start = time.monotonic()
        verdict = check(command_line(program, binary, options.seeds))
        return program, verdict, time.monotonic() - start

    verdicts = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for program, verdict, seconds in pool.map(measure, load(options.filters)):
            mark = "right" if is_right(program, verdict) else "WRONG"
            print(f"{mark} {program!s:42} {seconds:4.0f} s  {verdict}", flush=True)
            verdicts.append((program, verdict))

    for program, verdict in verdicts:
        if not is_right(program, verdict):
            print(f"\n{'missed' if program.is_defect else 'false alarm'}: {program}: {verdict}")
            if program.is_defect:
                print(f"  wanted {' or '.join(program.rules)}, blaming {program.party}")
            line = shlex.join(command_line(program, binary, options.seeds))
            print(f"  (cd {shlex.quote(str(FOLDER))} && {line})")
    print()
    return 0 if summarize(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
