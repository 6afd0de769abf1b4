"""Starts the program that is probed, and ends all that it started."""

import asyncio
import contextlib
import os
import shlex
import signal
import sys
import tempfile
from asyncio.subprocess import DEVNULL, Process
from collections.abc import Awaitable, Callable
from pathlib import Path

from kit.client import Client
from kit.links import HttpLink, StdioLink
from manifest import Program

# Seconds of silence that count as a hang. The programs' own timeouts are longer.
PATIENCE = 8


class Wrong(Exception):
    """The program did not do what a probe demands."""


def demand(holds: object, otherwise: str) -> None:
    if not holds:
        raise Wrong(otherwise)


async def eventually(holds: Callable[[], object], otherwise: str) -> None:
    for _ in range(PATIENCE * 10):
        if holds():
            return
        await asyncio.sleep(0.1)
    raise Wrong(otherwise)


async def together(*steps: Awaitable[None]) -> None:
    """Runs all the steps to their ends, and then raises the first failure."""
    for outcome in await asyncio.gather(*steps, return_exceptions=True):
        if outcome is not None:
            raise outcome


def group_size(leader: Process) -> int:
    """How many live processes the process group of `leader` has."""
    size = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, group, *_ = stat.read_text().rpartition(")")[2].split()
            size += state != "Z" and int(group) == leader.pid
    return size


def listening_port(process: Process) -> int | None:
    """The port on which `process` listens, if it does."""
    with contextlib.suppress(OSError):
        files = {os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()}
        for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
            _, address, _, state, *_, inode = line.split()[:10]
            if state == "0A" and f"socket:[{inode}]" in files:
                return int(address.partition(":")[2], 16)
    return None


class Prober(Client):
    capabilities = {"sampling": {}, "roots": {}, "elicitation": {}}
    timeout = PATIENCE


class Subject:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.command = program.command
        self.url = ""
        self.processes: list[Process] = []
        self.scratch = tempfile.TemporaryDirectory()

    async def __aenter__(self) -> "Subject":
        return self

    async def __aexit__(self, *_: object) -> None:
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        self.scratch.cleanup()

    @property
    def process(self) -> Process:
        return self.processes[-1]

    def isolated(self, command: str) -> str:
        """`command`, with a free port, a temporary folder and a process group of its own."""
        return f"env PORT=0 TMPDIR={shlex.quote(self.scratch.name)} setsid {command}"

    async def start(self, command: str) -> Process:
        words = shlex.split(self.isolated(command))
        process = await asyncio.create_subprocess_exec(
            *words, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
        )
        self.processes.append(process)
        return process

    async def start_listener(self, command: str) -> str:
        """Starts an HTTP server, and returns its URL."""
        process = await self.start(command)
        await eventually(lambda: listening_port(process), "it does not listen")
        return f"http://127.0.0.1:{listening_port(process)}/mcp"

    async def use_upstream(self, mode: str) -> None:
        """Puts upstream.py, in this mode, behind a client or a proxy."""
        upstream = f"{shlex.quote(sys.executable)} -m probes.upstream {mode}"
        if "{url}" in self.command:
            url = await self.start_listener(f"{upstream} --http")
            self.command = self.command.replace("{url}", url)
        self.command = self.command.replace("{server}", shlex.quote(upstream))

    async def open(self, pipes: type[StdioLink] = StdioLink) -> Prober:
        """A client of a server or a proxy, which has sent nothing yet."""
        if self.program.listens:
            self.url = self.url or await self.start_listener(self.command)
            return Prober(HttpLink(self.url))
        link = pipes(self.isolated(self.command))
        link.stderr = DEVNULL
        client = Prober(link)
        await link.open()
        self.processes.append(link.child)
        return client

    async def connect(self, pipes: type[StdioLink] = StdioLink) -> Prober:
        client = await self.open(pipes)
        await client.initialize()
        return client


Probe = Callable[[Subject], Awaitable[None]]
