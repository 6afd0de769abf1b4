"""Runs real threads one at a time, and ends the turn when all of them wait."""

import gc
import math
from _thread import allocate_lock
from collections import deque
from collections.abc import Callable

from . import host, stacks, timers

Condition = Callable[[], object]

_SPIN_STEPS = 1000
_SPIN_MICROSECONDS = 1000
_TURNS_BETWEEN_COLLECTIONS = 5000
_LONGEST_WAIT_SECONDS = 1e9


class Fiber:
    """A thread's place in the schedule."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.condition: Condition = lambda: True
        self.deadline: int | None = None
        self.interruptions: deque[Callable[[], None]] = deque()
        self.done = False
        self._gate = allocate_lock()
        self._gate.acquire()

    def can_run(self) -> bool:
        """Whether what it waits for has happened."""
        return bool(self.condition() or self.interruptions or _has_passed(self.deadline))

    def resume(self) -> None:
        """Hands it the right to run."""
        global _current
        _current = self
        self._gate.release()

    def wait_for_resume(self) -> None:
        """Really blocks, until it has the right to run."""
        self._gate.acquire()
        while _finishing:
            _finishing.pop()()


main = Fiber("MainThread")
now = 0
handlers: dict[str, Callable[[host.Message], None]] = {}
_current = main
# Longest-waiting first, which is the calm order.
_parked: list[Fiber] = []
# These go last until the turn ends, so that a single departure can reorder two threads.
_overtaken: set[Fiber] = set()
_finishing: list[Callable[[], None]] = []
_steps = 0
_turns = 0


def _set_clock(start: host.Start) -> None:
    global now
    now = start.now


host.on_start.append(_set_clock)


def deadline_after(seconds: float | None) -> int | None:
    """When a wait ends. Like a real one it overshoots, so that rounding never makes it short."""
    host.start()
    if seconds is None or seconds > _LONGEST_WAIT_SECONDS:
        return None
    return now + math.ceil(seconds * 1e6) + 1 if seconds > 0 else now


def block(condition: Condition, timeout: float | None = None) -> bool:
    """Waits for `condition`, and says whether it came true. A timeout counts as a timer."""
    if condition():
        return True
    deadline = deadline_after(timeout)
    if deadline is None or deadline == now:
        return park(condition, deadline)
    timer = timers.announce(deadline)
    fired = False
    try:
        fired = not park(condition, deadline)
    finally:
        timers.settle(timer, fired=fired)
    return not fired


def park(condition: Condition, deadline: int | None) -> bool:
    """Lets other threads run, until `condition` is true or `deadline` has passed."""
    fiber = _current
    while True:
        fiber.condition, fiber.deadline = condition, deadline
        _parked.append(fiber)
        _switch_from(fiber)
        while fiber.interruptions:
            fiber.interruptions.popleft()()
        if condition():
            return True
        if _has_passed(deadline):
            return False


def offer_switch() -> None:
    """A point where the host may let another thread overtake this one."""
    fiber = _current
    fiber.condition, fiber.deadline = lambda: True, None
    _parked.insert(0, fiber)
    _switch_from(fiber)


def step() -> None:
    """Counts something that a busy loop would do, and charges for many in one turn."""
    global _steps
    _steps += 1
    if _steps >= _SPIN_STEPS and not host.is_waiting():
        _steps = 0
        park(lambda: False, now + _SPIN_MICROSECONDS)
    elif _steps >= _SPIN_STEPS:
        host.start()


def forget_steps() -> None:
    """Starts the count afresh, so that a test is not charged for those before it."""
    global _steps
    _steps = 0


def end_turn(until: int | None) -> None:
    """Lets the host run, and takes in what happened meanwhile."""
    global now, _steps, _turns
    reply = host.call("wait", until=until, stacks=stacks.of_everything() if until is None else [])
    now, _steps, _turns = reply["now"], 0, _turns + 1
    _overtaken.clear()
    for event in reply["events"]:
        handlers[event["event"]](event)


def end_loop_turn() -> None:
    """Ends the turn although there is more to do."""
    global _turns
    host.start()
    end_turn(now)
    if _turns >= _TURNS_BETWEEN_COLLECTIONS:
        _turns = 0
        gc.collect()


def add(fiber: Fiber) -> None:
    """Schedules a new thread."""
    _parked.append(fiber)


def finish(wait_for_teardown: Callable[[], None]) -> None:
    """Ends the running thread. The next one first waits until it has really gone."""
    _current.done = True
    following = _pick()
    _finishing.append(wait_for_teardown)
    following.resume()


def _has_passed(deadline: int | None) -> bool:
    return deadline is not None and deadline <= now


def _switch_from(fiber: Fiber) -> None:
    following = _pick()
    if following is not fiber:
        following.resume()
        fiber.wait_for_resume()


def _pick() -> Fiber:
    global _steps
    _steps += 1
    if _steps > _SPIN_STEPS:
        end_turn(now)  # Threads that keep waking each other must not stop the clock.
    while not (runnable := [fiber for fiber in _parked if fiber.can_run()]):
        deadlines = [fiber.deadline for fiber in _parked if fiber.deadline is not None]
        end_turn(min(deadlines, default=None))
    runnable.sort(key=_overtaken.__contains__)
    index = 0
    if len(runnable) > 1:
        index = host.call("choose", among=[fiber.name for fiber in runnable])["index"]
    chosen = runnable[index]
    _overtaken.update(runnable[:index])
    _overtaken.discard(chosen)
    _parked.remove(chosen)
    return chosen
