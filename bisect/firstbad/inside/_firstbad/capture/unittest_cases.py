"""Note each ending and exception under `unittest`'s own runner, and run only the chosen tests."""

from __future__ import annotations

import re

from .. import hooks, records
from . import cases

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

_ENDINGS = {
    **dict.fromkeys(("addError", "addFailure", "addSubTest"), "exception"),
    **dict.fromkeys(("addSuccess", "addExpectedFailure", "addUnexpectedSuccess"), "ok"),
    "addSkip": "skip",
}
# How unittest names a module that it could not import, and a class that it could not set up.
_GROUP = re.compile(r"unittest\.loader\.\w+\.(.*)|\w+ \((.*)\)")

_results: list[Any] = []
"""Those of the runs that are under way, the outermost first."""
_ran: list[bool] = []


def watch(runner: Any) -> None:
    result = runner.result.TestResult
    for name, ending in _ENDINGS.items():
        _watch_ending(result, name, ending)
    start_run, stop_run, start = result.startTestRun, result.stopTestRun, result.startTest

    def startTestRun(self: Any) -> None:
        # Other results are a test's own business, such as of one that is meant to fail.
        if isinstance(self, runner.TextTestResult):
            _results.append(self)
        start_run(self)

    def stopTestRun(self: Any) -> None:
        if self in _results:
            _results.remove(self)
            records.write("tests", ran=any(_ran))
        stop_run(self)

    def startTest(self: Any, test: Any) -> None:
        if _results == [self] and not _GROUP.fullmatch(test.id()):
            cases.started(test.id())
        start(self, test)

    result.startTestRun, result.stopTestRun, result.startTest = startTestRun, stopTestRun, startTest
    _plan_runs(runner.TextTestRunner, cases.chosen())
    hooks.after_import("unittest.loader", _name_in_full)


def _name_in_full(loader: Any) -> None:
    """Call `a.b` that fails to import by that name, as its tests are. unittest calls it `b`."""
    real = loader.TestLoader.loadTestsFromName

    def loadTestsFromName(self: Any, name: str, module: Any = None) -> Any:
        loaded, parts = real(self, name, module), name.split(".")
        for test in _each(loaded) if module is None else ():
            last = getattr(test, "_testMethodName", "")
            if type(test).__name__ == "_FailedTest" and last in parts:
                full = ".".join(parts[: parts.index(last) + 1])
                test.id = lambda full=full: f"unittest.loader._FailedTest.{full}"
        return loaded

    loader.TestLoader.loadTestsFromName = loadTestsFromName


def _watch_ending(result: Any, name: str, ending: str) -> None:
    real = getattr(result, name)

    def add(self: Any, *args: Any, **kwargs: Any) -> None:
        test, *rest = (*args, *kwargs.values())
        subtest = rest[0] if name == "addSubTest" else test
        label = cases.label_of(subtest) if hasattr(subtest, "_subDescription") else None
        if name == "addSubTest" and not rest[-1]:
            if _results == [self] and label:
                cases.subtest(test.id(), label, "ok")
        elif self in _results:
            group = _GROUP.fullmatch(own := getattr(test, "test_case", test).id())
            id = (group[1] or group[2] if group else own) if _results == [self] else None
            _ran[:] = [any(_ran) or ending != "skip"]
            if id:
                cases.ended(id, ending, bool(group))
            if ending == "exception":
                cases.raised(id, rest[-1][1], "unittest", label)
            elif id and label:
                cases.subtest(id, label, ending)
        real(self, *args, **kwargs)

    setattr(result, name, add)


def _plan_runs(runner: Any, chosen: set[str] | None) -> None:
    real = runner.run

    def run(self: Any, test: Any) -> Any:
        if not (_results or cases.IS_NESTED) and hasattr(test, "addTests"):
            if chosen is not None:
                test = type(test)(t for t in _each(test) if _id(t) in chosen or not _id(t))
            cases.planned([id for id in map(_id, _each(test)) if id])
            if getattr(self, "failfast", False):  # or one old failure would hide every new one
                self.failfast = False
                records.write("remark", text="unittest's --failfast is left out: every test runs.")
        return real(self, test)

    runner.run = run


def _id(test: Any) -> str:
    """Return a test's id. That of a group is empty, as is that of a plain function."""
    id: str = test.id() if hasattr(test, "id") else ""
    return "" if _GROUP.fullmatch(id) else id


def _each(test: Any) -> Iterator[Any]:
    if hasattr(test, "addTests"):
        for part in test:
            yield from _each(part)
    else:
        yield test
