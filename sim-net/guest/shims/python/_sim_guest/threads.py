"""Puts locks and threads under the scheduler."""

import _thread
import functools
import gc
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from . import host, scheduler
from .patching import replace, replace_function

_start = threading.Thread.start
_join = threading.Thread.join
_bootstrap: Callable[[threading.Thread], None] = vars(threading.Thread)["_bootstrap"]
_FIBER = "_sim_guest_fiber"


class Lock:
    """`threading.Lock`, from which the library builds all else that blocks."""

    __slots__ = ("__weakref__", "_held")

    def __init__(self) -> None:
        self._held = False

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        """Takes the lock."""
        if self._held:
            if not blocking:
                scheduler.step()
            limit = None if timeout < 0 else timeout
            if self._held and not (blocking and scheduler.block(lambda: not self._held, limit)):
                return False
        self._held = True
        return True

    def release(self) -> None:
        """Gives the lock up."""
        if not self._held:
            raise RuntimeError("release unlocked lock")
        self._held = False

    def locked(self) -> bool:
        """Whether somebody holds the lock."""
        return self._held

    def _at_fork_reinit(self) -> None:
        """Does nothing: the only forks are ours, and the program must not notice them."""

    def __exit__(self, *_: object) -> None:
        self.release()

    __enter__ = acquire


def _start_scheduled(thread: threading.Thread) -> None:
    host.start()
    if _FIBER not in vars(thread):
        fiber = vars(thread)[_FIBER] = scheduler.Fiber(thread.name)
        scheduler.add(fiber)
    _start(thread)


def _bootstrap_scheduled(thread: Any) -> None:
    vars(thread)[_FIBER].wait_for_resume()
    run = thread.run

    def run_or_be_overtaken() -> None:
        del thread.run
        scheduler.offer_switch()
        run()

    thread.run = run_or_be_overtaken
    try:
        _bootstrap(thread)
    finally:
        scheduler.finish(lambda: _wait_for_teardown(thread))


def _wait_for_teardown(thread: Any) -> None:
    """Destructors of thread-local values run after a thread's last line, and must not race."""
    if hasattr(thread, "_tstate_lock"):
        with thread._tstate_lock:
            return
    (getattr(thread, "_os_thread_handle", None) or thread._handle).join()


def _join_scheduled(thread: threading.Thread, timeout: float | None = None) -> None:
    fiber = vars(thread).get(_FIBER)
    if fiber is None or thread is threading.current_thread():
        _join(thread, timeout)
    else:
        scheduler.block(lambda: fiber.done, timeout)


def _is_alive(thread: Any) -> bool:
    return bool(thread._started.is_set()) and not getattr(vars(thread).get(_FIBER), "done", False)


def _start_new_thread(
    function: Callable[..., object], arguments: tuple[object, ...], options: Any = None
) -> int | None:
    thread = threading.Thread(target=function, args=arguments, kwargs=options, daemon=True)
    thread.start()
    return thread.ident


def wait_for_others() -> None:
    """What the interpreter does once the main thread has ended."""
    replace(threading, "_SHUTTING_DOWN", True)
    for callback in reversed(vars(threading)["_threading_atexits"]):
        callback()
    scheduler.main.done = True
    while running := [
        thread
        for thread in threading.enumerate()
        if not thread.daemon and thread is not threading.main_thread()
    ]:
        running[0].join()


def install() -> None:
    """Replaces locks and the starting and joining of threads."""
    # The collector runs finalisers at moments that depend on caches; the scheduler calls it.
    gc.set_threshold(0)
    replace_function(os, "register_at_fork", lambda **_: None)
    # Like the C one it stands for: trio refuses a reentrant lock from any other module.
    likeness = {"__module__": "_thread", "_at_fork_reinit": Lock._at_fork_reinit}
    reentrant = type("RLock", (vars(threading)["_PyRLock"],), likeness)
    for owner, name, value in (
        (_thread, "allocate_lock", Lock),
        (_thread, "RLock", reentrant),
        (_thread, "start_new_thread", _start_new_thread),
        (functools, "RLock", reentrant),
        (threading, "Lock", Lock),
        (threading, "_allocate_lock", Lock),
        (threading, "_CRLock", reentrant),
        (threading.Thread, "start", _start_scheduled),
        (threading.Thread, "_bootstrap", _bootstrap_scheduled),
        (threading.Thread, "join", _join_scheduled),
        (threading.Thread, "is_alive", _is_alive),
        (queue, "SimpleQueue", vars(queue)["_PySimpleQueue"]),
    ):
        replace(owner, name, value)
    vars(threading.main_thread())[_FIBER] = scheduler.main
