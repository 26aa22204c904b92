"""Record the failures that `threading` and `unittest` catch, which never end the process."""

from __future__ import annotations

import sys

from . import errors, imports, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    imports.after_import("threading", _watch_threads)
    imports.after_import("unittest.runner", _watch_unittest)


def _watch_threads(threading: Any) -> None:
    """Hook in below `threading.excepthook`, which pytest and others replace."""
    make = threading._make_invoke_excepthook

    def make_hook() -> Any:
        real = make()

        def invoke(thread: Any) -> None:
            error = sys.exc_info()[1]
            if isinstance(error, Exception):
                records.write("thread", **errors.describe(error))
            real(thread)

        return invoke

    threading._make_invoke_excepthook = make_hook


def _watch_unittest(runner: Any) -> None:
    def watch(name: str) -> None:
        real = getattr(runner.result.TestResult, name)

        def add(self: Any, *arguments: Any) -> None:
            # Other results are a test's own business, such as of one that is meant to fail.
            if arguments[-1] and isinstance(self, runner.TextTestResult):
                records.write("test", runner="unittest", **errors.describe(arguments[-1][1]))
            real(self, *arguments)

        setattr(runner.result.TestResult, name, add)

    for name in ("addError", "addFailure", "addSubTest"):
        watch(name)
    real_stop = runner.result.TestResult.stopTestRun

    def stop(self: Any) -> None:
        skipped = [test for test, _ in self.skipped if hasattr(test, "_outcome")]
        whole = [test for test in skipped if not hasattr(test, "test_case")]  # not a subtest
        records.write("tests", ran=self.testsRun > len(whole) or not self.wasSuccessful())
        real_stop(self)

    runner.result.TestResult.stopTestRun = stop
