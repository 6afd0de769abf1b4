"""Runs what `python -m unittest` has collected, with a result object that reports to the host."""

from collections.abc import Iterator
from typing import Any

from ..patching import replace
from . import link


def install() -> None:
    """Takes the place of the text runner, for one call."""
    # Not before it is needed, as pytest acts on whether unittest has been loaded.
    import unittest

    def each_test(suite: Any) -> Iterator[unittest.TestCase]:
        for member in suite:
            yield from each_test(member) if isinstance(member, unittest.TestSuite) else [member]

    class Result(unittest.TestResult):
        def __init__(self, tests: list[str]) -> None:
            super().__init__()
            self._tests = tests
            self._is_skipped = False

        def _blamed(self, test: Any) -> list[str]:
            if isinstance(test, unittest.TestCase):
                return [test.id()]
            # Fixtures of a class or module come as `setUpClass (module.Class)`.
            owner = test.id().partition("(")[2].rstrip(")")
            return [known for known in self._tests if known.startswith(f"{owner}.")]

        def startTest(self, test: Any) -> None:
            self._is_skipped = False
            link.begin(test.id())

        def stopTest(self, test: Any) -> None:
            link.report("skipped" if self._is_skipped else "passed", test=test.id())
            following = self._tests[self._tests.index(test.id()) + 1 :]
            link.report("preparing", tests=following[:1])

        def addError(self, test: Any, err: Any) -> None:
            for blamed in self._blamed(test):
                link.fail(blamed, err[1])

        addFailure = addError

        def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
            if err is not None:
                self.addError(test, err)

        def addUnexpectedSuccess(self, test: Any) -> None:
            link.fail(test.id(), "it was expected to fail")

        def addSkip(self, test: Any, reason: object) -> None:
            if isinstance(test, unittest.TestCase):
                self._is_skipped = not hasattr(test, "test_case")  # A subtest has one.
                return
            for blamed in self._blamed(test):
                link.report("skipped", test=blamed)

        def addExpectedFailure(self, test: Any, err: Any) -> None:
            self._is_skipped = True

    def run_tests(program: Any) -> None:
        replace(unittest.TestProgram, "runTests", original)
        tests = [test for test in each_test(program.test) if link.wants(test.id())]
        names = [test.id() for test in tests]
        link.report("collected", tests=names)
        link.report("preparing", tests=names[:1])
        unittest.TestSuite(tests).run(Result(names))
        link.report("finished")

    original = unittest.TestProgram.runTests
    replace(unittest.TestProgram, "runTests", run_tests)
