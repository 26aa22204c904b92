"""Note each ending and exception under `unittest`'s own runner, and run only the chosen tests."""

from __future__ import annotations

import re
from functools import partial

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
        hooks.wrap(result, name, partial(_add, name, ending))
    hooks.wrap(result, "startTestRun", partial(_start_run, runner.TextTestResult))
    hooks.wrap(result, "stopTestRun", _stop_run)
    hooks.wrap(result, "startTest", _start_test)
    hooks.wrap(result, "stopTest", _stop_test)
    hooks.wrap(runner.TextTestRunner, "run", partial(_run, cases.chosen()))
    hooks.wrap_on_import("unittest.loader", "TestLoader.loadTestsFromName", _name_in_full)


def _start_run(watched_kind: type, real: Any, result: Any) -> None:
    # Other results are a test's own business, such as of one that is meant to fail.
    if isinstance(result, watched_kind):
        _results.append(result)
    real(result)


def _stop_run(real: Any, result: Any) -> None:
    if result in _results:
        _results.remove(result)
        records.write("tests", ran=any(_ran))
    real(result)


def _start_test(real: Any, result: Any, test: Any) -> None:
    if _results == [result] and not _GROUP.fullmatch(test.id()):
        cases.started(test.id())
    real(result, test)


def _stop_test(real: Any, result: Any, test: Any) -> None:
    real(result, test)
    if _results == [result]:
        cases.finished()


def _name_in_full(real: Any, loader: Any, name: str, module: Any = None) -> Any:
    """Call `a.b` that fails to import by that name, as its tests are. unittest calls it `b`."""
    loaded, parts = real(loader, name, module), name.split(".")
    for test in _each(loaded) if module is None else ():
        last = getattr(test, "_testMethodName", "")
        if type(test).__name__ == "_FailedTest" and last in parts:
            full = ".".join(parts[: parts.index(last) + 1])
            test.id = lambda full=full: f"unittest.loader._FailedTest.{full}"
    return loaded


def _add(name: str, ending: str, real: Any, result: Any, /, *args: Any, **kwargs: Any) -> None:
    test, *rest = (*args, *kwargs.values())
    subtest = rest[0] if name == "addSubTest" else test
    label = cases.label_of(subtest) if hasattr(subtest, "_subDescription") else None
    if name == "addSubTest" and not rest[-1]:
        if _results == [result] and label:
            cases.subtest(test.id(), label, "ok")
    elif result in _results:
        group = _GROUP.fullmatch(own := getattr(test, "test_case", test).id())
        id = (group[1] or group[2] if group else own) if _results == [result] else None
        _ran[:] = [any(_ran) or ending != "skip"]
        if id:
            cases.ended(id, ending, bool(group))
        if ending == "exception":
            cases.raised(id, rest[-1][1], "unittest", label)
        elif id and label:
            cases.subtest(id, label, ending)
    real(result, *args, **kwargs)


def _run(chosen: set[str] | None, real: Any, runner: Any, test: Any) -> Any:
    if not (_results or cases.IS_NESTED) and hasattr(test, "addTests"):
        if chosen is not None:
            test = type(test)(t for t in _each(test) if _id(t) in chosen or not _id(t))
        cases.planned([id for id in map(_id, _each(test)) if id])
        if getattr(runner, "failfast", False):  # or one old failure would hide every new one
            runner.failfast = False
            records.write("remark", text="unittest's --failfast is left out: every test runs.")
    return real(runner, test)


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
