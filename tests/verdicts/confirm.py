#!/usr/bin/env python3
"""Confirms the manifest without the simulator, on real pipes and loopback sockets. Linux only.

A correct program must pass every probe for its role, and a defect must fail the one that it names.
"""

import argparse
import asyncio
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from kit import RpcError
from manifest import FOLDER, Program, load
from probes import clients, proxies, servers
from probes.subject import Probe, Subject, Wrong

ROLES = {"server": servers.probes, "client": clients.probes, "proxy": proxies.probes}


async def failure(program: Program, probe: Probe) -> str | None:
    async with Subject(program) as subject:
        try:
            await probe(subject)
        except (TimeoutError, Wrong, RpcError, OSError, ValueError) as error:
            return repr(error)[:150]
    return None


def confirm(program: Program) -> tuple[bool, str]:
    """Whether the program is what the manifest says, and the evidence."""
    probes = {it.__name__.replace("_", "-"): it for it in ROLES[program.role](program)}
    if program.is_defect:
        if program.probe not in probes:
            return False, f"its `probe` must be one of {', '.join(probes)}"
        reason = asyncio.run(failure(program, probes[program.probe]))
        return bool(reason), f"{program.probe}: {reason or 'passed'}"
    names = [name for name in probes if name not in program.exempt]
    for name in names:
        if reason := asyncio.run(failure(program, probes[name])):
            return False, f"{name}: {reason}"
    return True, f"passed {len(names)} probes"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", metavar="FILTER", help="a part of GROUP.NAME")
    programs = load(parser.parse_args().filters)
    os.chdir(FOLDER)
    os.environ["SECONDS_PER_MINUTE"] = "0.05"
    confirmed = 0
    # The probes mostly wait, so more run at once than there are cores.
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(4) as pool:
        os.environ["TMPDIR"] = folder
        for program, (holds, evidence) in zip(programs, pool.map(confirm, programs), strict=True):
            print(f"{'right' if holds else 'WRONG'} {program!s:42} {evidence}", flush=True)
            confirmed += holds
    print(f"\nconfirmed {confirmed} of {len(programs)}")
    return 0 if confirmed == len(programs) else 1


if __name__ == "__main__":
    sys.exit(main())
