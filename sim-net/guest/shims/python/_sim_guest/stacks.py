"""Where the program is, as lists of `file:line` with the innermost first."""

import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from types import FrameType, TracebackType

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_SHIM = os.path.dirname(os.path.dirname(__file__))
_MOST_FRAMES = 32
_MOST_STACKS = 32

# Each gives the coroutines of some tasks that have not ended.
task_sources: list[Callable[[], Iterable[object]]] = []


def is_runtime(file: str) -> bool:
    """Whether `file` belongs to the shim or to Python itself."""
    standard = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
    return standard or file.startswith((_SHIM, "<frozen"))


def file_being_imported() -> str | None:
    """The file of the module whose top level led to this call, unless that is the program's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame is None or frame.f_globals.get("__name__") == "__main__":
        return None
    return frame.f_code.co_filename


def current_call() -> tuple[str, list[str]]:
    """The name of the function of Python's that the program is calling, and from where."""
    frame = sys._getframe(1)
    while frame.f_back is not None and is_runtime(frame.f_back.f_code.co_filename):
        frame = frame.f_back
    name = frame.f_code.co_name
    if name == "__call__":  # It stands for a built-in function.
        name = getattr(frame.f_locals.get("self"), "__name__", name)
    return name.strip("_").removesuffix("_scheduled"), of_frame(frame)


def of_frame(frame: FrameType | None) -> list[str]:
    """The calls that led to `frame`, back to the start of its task or thread."""
    frames = []
    while frame is not None and frame.f_code.co_name != "_run_once":
        frames.append(frame)
        frame = frame.f_back
    return _places(frames)


def of_traceback(first: TracebackType | None) -> list[str]:
    """The calls that led to an exception."""
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(first)]
    return [f"{file}:{line}" for file, line in reversed(places) if not is_runtime(file)]


def of_everything() -> list[list[str]]:
    """The stacks of the waiting tasks, and of the threads that keep the program alive."""
    threads = [thread for thread in threading.enumerate() if not thread.daemon]
    coroutines = [coroutine for source in task_sources for coroutine in source()]
    return [
        *map(_of_coroutine, coroutines[:_MOST_STACKS]),
        # A variable that held these frames would make a cycle, and keep their objects alive.
        *(
            of_frame(sys._current_frames().get(thread.ident or 0))
            for thread in threads[:_MOST_STACKS]
        ),
    ]


def _of_coroutine(coroutine: object) -> list[str]:
    frames = []
    while (frame := getattr(coroutine, "cr_frame", None)) is not None:
        frames.append(frame)
        coroutine = getattr(coroutine, "cr_await", None)
    return _places(reversed(frames))


def _places(frames: Iterable[FrameType]) -> list[str]:
    places = ((frame.f_code.co_filename, frame.f_lineno) for frame in frames)
    return [f"{file}:{line}" for file, line in places if not is_runtime(file)][:_MOST_FRAMES]
