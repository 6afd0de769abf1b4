"""What asyncio needs beyond simulated system calls: named timers and seeded sets of tasks."""

import asyncio
import importlib.util
import math
import sys
from types import ModuleType
from typing import Any

from . import clock, hashing, stacks, timers
from .patching import replace

_run_forever = asyncio.BaseEventLoop.run_forever


class TimerHandle(asyncio.TimerHandle):
    """A timer that the host knows about."""

    __slots__ = ("_number",)

    def __init__(self, when: float, *arguments: Any, **options: Any) -> None:
        super().__init__(when, *arguments, **options)
        finite = math.isfinite(when) and abs(when) < 1e9
        self._number = timers.announce(max(0, clock.from_monotonic(when))) if finite else None

    def cancel(self) -> None:
        """Cancels the timer."""
        self._settle(fired=False)
        super().cancel()

    def _run(self) -> None:
        self._settle(fired=True)
        super()._run()

    def _settle(self, *, fired: bool) -> None:
        if self._number is not None:
            timers.settle(self._number, fired=fired)
            self._number = None


def _run_forever_in_view(loop: asyncio.BaseEventLoop) -> None:
    def coroutines() -> list[object]:
        tasks = sorted(asyncio.all_tasks(loop), key=lambda task: task.get_name())
        return [task.get_coro() for task in tasks]

    stacks.task_sources.append(coroutines)
    try:
        _run_forever(loop)
    finally:
        stacks.task_sources.remove(coroutines)


def _stock_loop_as(name: str) -> ModuleType:
    module = ModuleType(name)
    module.__spec__ = importlib.util.spec_from_loader(name, None)
    policies = vars(asyncio.unix_events)
    vars(module).update(
        Loop=asyncio.SelectorEventLoop,
        new_event_loop=asyncio.SelectorEventLoop,
        EventLoopPolicy=policies.get("DefaultEventLoopPolicy")
        or policies.get("_DefaultEventLoopPolicy"),
        install=lambda: None,
        run=asyncio.run,
    )
    return module


def install() -> None:
    """Reports timers, and seeds the hashes of tasks."""
    replace(asyncio.events, "TimerHandle", TimerHandle)
    replace(asyncio.BaseEventLoop, "run_forever", _run_forever_in_view)
    hashing.adopt(asyncio.Future, asyncio.Task)
    # This loop makes its system calls from C, out of our reach. It stands in for the stock one.
    if importlib.util.find_spec("uvloop") is not None:
        sys.modules["uvloop"] = _stock_loop_as("uvloop")
