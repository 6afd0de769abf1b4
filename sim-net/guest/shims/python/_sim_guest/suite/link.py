"""Which tests a run is for, and the reports on them. PROTOCOL.md describes the messages."""

import traceback
from functools import cache

from .. import entropy, hashing, host, scheduler, stacks


@cache
def _selection() -> tuple[set[str] | None, set[str]]:
    reply = host.call("test", event="select")
    return None if reply["only"] is None else set(reply["only"]), set(reply["skip"])


def wants(test: str) -> bool:
    """Whether this test is to run."""
    only, skip = _selection()
    return (only is None or test in only) and test not in skip


def wants_file(file: str) -> bool:
    """Whether this file is to be loaded. The ids of its tests start with `file::`."""
    only, skip = _selection()
    return (only is None or any(test.split("::")[0] == file for test in only)) and file not in skip


def report(event: str, **fields: object) -> None:
    """Tells the host of an event."""
    host.call("test", event=event, **fields)


def begin(test: str) -> None:
    """Reports that a test starts, and gives it entropy of its own."""
    seed = host.call("test", event="began", test=test).get("seed")
    if seed is not None:
        entropy.reseed(seed)
        hashing.reseed(seed)
        scheduler.forget_steps()


def fail(test: str, error: BaseException | str) -> None:
    """Reports that a test has failed."""
    if isinstance(error, str):
        message, stack = error, []
    else:
        # Task groups wrap the one exception that matters.
        while type(error).__name__.endswith("ExceptionGroup"):
            error = getattr(error, "exceptions")[0]  # noqa: B009
        message = "".join(traceback.format_exception_only(error))
        stack = stacks.of_traceback(error.__traceback__)
    # A lone surrogate is not JSON to the host.
    report("failed", test=test, message=message.encode(errors="replace").decode(), stack=stack)
