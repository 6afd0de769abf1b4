"""Child processes. The host decides what a command means, and runs it."""

import _posixsubprocess
import asyncio.unix_events
import inspect
import os
import resource
import shutil
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from signal import Signals
from typing import Any, NoReturn

from . import files, host, processes, scheduler, streams
from .patching import replace, replace_function
from .streams import Handle, Stream, by_descriptor

_STREAM_NAMES = ("stdin", "stdout", "stderr")
# The parameters of `Popen._execute_child` after the command and the executable.
_CHILD_OPTIONS = list(inspect.signature(vars(subprocess.Popen)["_execute_child"]).parameters)[3:]


class Child(Handle):
    """A child process, and how its standard streams are connected."""

    def __init__(self) -> None:
        super().__init__()
        self.plan: dict[str, int | str] = {}
        self._input: Stream | None = None
        self._copies: list[threading.Thread] = []

    def connect(self, position: int, wish: Any) -> int:
        """Plans one stream from an argument of `Popen`. Returns our end of a pipe, or -1."""
        name = _STREAM_NAMES[position]
        if wish in (subprocess.DEVNULL, subprocess.STDOUT):
            self.plan[name] = "null" if wish == subprocess.DEVNULL else "stdout"
            return -1
        given = position if wish is None else wish if isinstance(wish, int) else wish.fileno()
        if given in by_descriptor and by_descriptor[given].id == position:
            self.plan[name] = "inherit"
            return -1
        pipe = Stream(kind="pipe" if position else "sink")
        self.plan[name] = pipe.id
        if position == 0:
            self._input = pipe
        ours = files.descriptor_for(pipe)
        if wish == subprocess.PIPE:
            return ours
        ends = (os.dup(given), ours) if position == 0 else (ours, os.dup(given))
        self._copies.append(threading.Thread(target=_copy, args=ends, name=name, daemon=True))
        return -1

    def start_copying(self) -> None:
        """Starts to serve the streams that were redirected to files."""
        for thread in self._copies:
            thread.start()

    def receive(self, event: host.Message) -> None:
        """Takes in the exit. asyncio waits until it also sees the child's input close."""
        super().receive(event)
        if self._input is not None:
            self._input.ended = True

    def wait_status(self) -> int | None:
        """What `waitpid` gives, once the child has ended and its output is where it belongs."""
        if self.last is None or any(t.is_alive() for t in self._copies if t.name != "stdin"):
            return None
        signal = self.last["signal"]
        return int(Signals[signal] if signal else (self.last["code"] & 0xFF) << 8)


_children: dict[int, Child] = {}


def _copy(source: int, target: int) -> None:
    with suppress(OSError), open(source, "rb", 0) as reader, open(target, "wb", 0) as writer:
        shutil.copyfileobj(reader, writer)


def _get_handles(popen: Any, *wishes: Any) -> tuple[int, ...]:
    host.start()
    child = popen._sim_guest_child = Child()
    stdin, stdout, stderr = (child.connect(*wish) for wish in enumerate(wishes))
    return -1, stdin, stdout, -1, stderr, -1


def _group_for(options: dict[str, Any]) -> int | None:
    """The group that a child is to join: 0 for its own, and `None` for ours."""
    if options["start_new_session"] or options["preexec_fn"] in (os.setsid, os.setpgrp):
        return 0
    group: int = options.get("process_group", -1)
    return group if group >= 0 else None


def _execute_child(popen: Any, command: Any, executable: Any, *rest: Any) -> None:
    given = dict(zip(_CHILD_OPTIONS, rest, strict=False))
    cwd, env, shell = given["cwd"], given["env"], given["shell"]
    if set(given["pass_fds"]) - {0, 1, 2}:
        host.unsupported("it passes a descriptor to a child", "use the child's standard streams")
    words = [command] if isinstance(command, (str, bytes, os.PathLike)) else list(command)
    if shell:
        words = ["/bin/sh", "-c", *words]
    argv = [os.fsdecode(word) for word in (executable or words[0], *words[1:])]
    variables = os.environ if env is None else env
    child: Child = popen._sim_guest_child
    reply = host.call(
        "spawn",
        id=child.id,
        argv=argv,
        env={os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()},
        cwd=os.path.abspath(os.fsdecode(cwd or ".")),
        **child.plan,
    )
    if "error" in reply:
        error = streams.error_named(reply["error"])
        error.filename = argv[0] if os.path.isdir(cwd or ".") else cwd
        raise error
    popen.pid, popen._child_created = reply["pid"], True
    _children[popen.pid] = child
    processes.adopt(popen.pid, _group_for(given))
    child.start_copying()


def _wait_for_child(pid: int, options: int) -> tuple[int, int] | None:
    """The id and status of an ended child, which is then forgotten unless `options` keep it."""
    group = os.getpgrp() if pid == 0 else -pid
    candidates = [
        known for known in _children if pid in (known, -1) or processes.unreaped[known] == group
    ]
    if not candidates:
        raise streams.error_named("ECHILD")

    def ended() -> list[tuple[int, int]]:
        statuses = (
            (known, _children[known].wait_status()) for known in candidates if known in _children
        )
        return [(known, status) for known, status in statuses if status is not None]

    if options & os.WNOHANG:
        scheduler.step()
    else:
        scheduler.block(lambda: ended() or not any(known in _children for known in candidates))
    for known, status in ended():
        if not options & os.WNOWAIT:
            _children.pop(known).close()
            del processes.unreaped[known]
        return known, status
    if options & os.WNOHANG:
        return None
    raise streams.error_named("ECHILD")


def _waitpid(pid: int, options: int) -> tuple[int, int]:
    return _wait_for_child(pid, options) or (0, 0)


def _wait4(pid: int, options: int) -> tuple[int, int, resource.struct_rusage]:
    return *_waitpid(pid, options), resource.getrusage(resource.RUSAGE_CHILDREN)


def _waitid(kind: int, number: int, options: int) -> object:
    ended = _wait_for_child({os.P_PID: number, os.P_PGID: -number}.get(kind, -1), options)
    if ended is None:
        return None
    code = os.waitstatus_to_exitcode(ended[1])
    how = os.CLD_KILLED if code < 0 else os.CLD_EXITED
    return os.waitid_result((ended[0], os.getuid(), Signals.SIGCHLD, abs(code), how))


def _poll(popen: Any, _deadstate: int | None = None) -> int | None:
    if popen.returncode is None and popen._waitpid_lock.acquire(False):
        try:
            pid, status = _waitpid(popen.pid, os.WNOHANG)
            if pid:
                popen._handle_exitstatus(status)
        except ChildProcessError:
            popen.returncode = _deadstate or 0
        finally:
            popen._waitpid_lock.release()
    code: int | None = popen.returncode
    return code


def _start_transport(
    transport: Any, args: Any, shell: bool, stdin: Any, stdout: Any, stderr: Any, **options: Any
) -> None:
    """Asyncio's own would give the child a real socket pair as its input."""
    transport._proc = subprocess.Popen(
        args, shell=shell, stdin=stdin, stdout=stdout, stderr=stderr, **options
    )


def _system(command: str) -> int:
    code = subprocess.call(command, shell=True)
    return code << 8 if code >= 0 else -code


def _refusing(name: str) -> Callable[..., NoReturn]:
    advice = "start children with `subprocess` or asyncio, or run a single worker"
    return lambda *_, **__: host.unsupported(f"it calls `{name}`", advice)


def install() -> None:
    """Replaces the starting and awaiting of processes."""
    replace(subprocess.Popen, "_get_handles", _get_handles)
    replace(subprocess.Popen, "_execute_child", _execute_child)
    replace(subprocess.Popen, "_internal_poll", _poll)
    replace(subprocess, "_time", time.monotonic)
    replace(vars(asyncio.unix_events)["_UnixSubprocessTransport"], "_start", _start_transport)
    replacements: dict[str, Callable[..., object]] = {
        "waitpid": _waitpid,
        "wait": lambda: _waitpid(-1, 0),
        "wait3": lambda options: _wait4(-1, options),
        "wait4": _wait4,
        "waitid": _waitid,
        "system": _system,
    }
    for name, function in replacements.items():
        replace_function(os, name, function)
    for name in ("fork", "forkpty", "posix_spawn", "posix_spawnp", "execv", "execve"):
        replace_function(os, name, _refusing(f"os.{name}"))
    replace_function(_posixsubprocess, "fork_exec", _refusing("multiprocessing"))
    # Without it, asyncio waits for a child with `waitpid` or `waitid`.
    vars(os).pop("pidfd_open", None)
