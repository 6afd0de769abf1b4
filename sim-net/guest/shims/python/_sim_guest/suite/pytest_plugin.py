"""The pytest plugin."""

import importlib
import os
import tempfile
from collections.abc import Generator
from typing import Any

from . import link

# Its types are not installed where the shim is checked.
pytest: Any = importlib.import_module("pytest")

_Wrapper = Generator[None, Any, None]
_NO_TESTS_COLLECTED = 5
# Each run would otherwise stop early, write reports, or spend its time on formatting failures.
_OPTIONS = {
    "continue_on_collection_errors": True,
    "maxfail": 0,
    "stepwise": False,
    "tbstyle": "native",
    "usepdb": False,
    "xmlpath": None,
}

_skipped: set[str] = set()


def _wrapping(function: Any) -> Any:
    return pytest.hookimpl(hookwrapper=True, tryfirst=True)(function)


@_wrapping
def pytest_load_initial_conftests(early_config: Any) -> _Wrapper:
    """Switches pytest-cov off before it starts to measure."""
    options = early_config.known_args_namespace
    if getattr(options, "cov_source", None):
        options.cov_source = []
        link.report("note", text="pytest-cov is switched off")
    yield


@_wrapping
def pytest_cmdline_main(config: Any) -> _Wrapper:
    """Makes the tests run in this process, to the end, and leave the project's cache alone."""
    options = vars(config.option)
    if options.get("numprocesses") or options.get("tx"):
        options.update(numprocesses=0, dist="no", tx=[])
        link.report("note", text="pytest-xdist is switched off: the tests run one at a time")
    options.update(_OPTIONS, no_cov=True)
    with tempfile.TemporaryDirectory() as cache:
        config._inicache["cache_dir"] = cache
        yield


def _make_collect_report(collector: Any) -> Any:
    file = collector.nodeid
    if not isinstance(collector, pytest.File) or os.path.basename(file) == "__init__.py":
        return None
    # pytest gives up if it cannot find a test that its command line names.
    is_named = any(f"{collector.path.name}::" in word for word in collector.config.args)
    if not link.wants_file(file) and not is_named:
        return pytest.CollectReport(file, "passed", None, [])
    link.report("preparing", tests=[file])
    return None


pytest_make_collect_report = pytest.hookimpl(tryfirst=True)(_make_collect_report)


def pytest_collectreport(report: Any) -> None:
    """Reports a file that does not load, or that skips itself."""
    if report.failed and link.wants(report.nodeid):
        last_line = report.longreprtext.rstrip().rpartition("\n")[2]
        link.fail(report.nodeid, last_line.removeprefix("E ").strip())
    elif report.skipped and link.wants(report.nodeid):
        link.report("skipped", test=report.nodeid)


@_wrapping
def pytest_collection_modifyitems(items: list[Any]) -> _Wrapper:
    """Narrows down what the command line and other plugins have chosen."""
    yield
    items[:] = [item for item in items if link.wants(item.nodeid)]
    link.report("collected", tests=[item.nodeid for item in items])


@_wrapping
def pytest_runtest_protocol(item: Any) -> _Wrapper:
    """A test includes the setting up and tearing down of its fixtures."""
    link.begin(item.nodeid)
    yield
    # The host keeps a failure that came first.
    link.report("skipped" if item.nodeid in _skipped else "passed", test=item.nodeid)


@_wrapping
def pytest_runtest_makereport(item: Any, call: Any) -> _Wrapper:
    """Reports a failure before a plugin can hide it by running the test again."""
    report = (yield).get_result()
    if report.failed:
        link.fail(item.nodeid, call.excinfo.value if call.excinfo else report.longreprtext)
    elif report.skipped and not hasattr(report, "context"):
        _skipped.add(item.nodeid)


def pytest_sessionfinish(exitstatus: int) -> None:
    """Any other status means that pytest itself has stopped."""
    if exitstatus in (0, 1, _NO_TESTS_COLLECTED):
        link.report("finished")
