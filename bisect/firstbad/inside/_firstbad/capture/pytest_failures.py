"""A pytest plugin: note each test's ending and exception, and run only the chosen tests.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys

from .. import hooks, records
from . import cases

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ENDINGS = {"passed": "ok", "failed": "exception", "skipped": "skip"}
_configs: list[Any] = []
"""The outermost first: a test may run pytest in its own process."""
_ran: list[bool] = []
_relayed: list[BaseException] = []
"""The first error of the running test's subtests, where pytest knows none and takes it for the
test's own."""


def install() -> None:
    hooks.after_import("_pytest.config", _register)


def _register(config: Any) -> None:
    # Through the variable, since pytest looks for its own list of plugins in its own package.
    named = os.environ.get("PYTEST_PLUGINS", "").split(",")
    os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, dict.fromkeys([*named, __name__])))
    hooks.wrap(config, "_prepareconfig", _prepare)


def _prepare(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    """See a conftest.py or a plugin that cannot be imported, which ends pytest before any hook."""
    try:
        return real(*args, **kwargs)
    except Exception as error:
        if not _configs:
            is_a_wrapper = type(error).__name__ == "ConftestImportFailure"
            _fail_all((is_a_wrapper and error.__cause__) or error)
        raise


def _fail_all(error: BaseException) -> None:
    cases.ended("", "exception", is_group=True)
    cases.raised("", error, "pytest")


def pytest_internalerror(excinfo: Any) -> None:
    if _is_outermost() and not _ran:
        _fail_all(excinfo.value)


def pytest_configure(config: Any) -> None:
    _configs.append(config)
    if _is_outermost():  # or one old failure would hide every new one
        config.option.continue_on_collection_errors = True
        if config.option.maxfail:
            config.option.maxfail = 0
            records.write("remark", text="pytest's -x or --maxfail is left out: every test runs.")


def pytest_unconfigure(config: Any) -> None:
    error = sys.exc_info()[1]  # such as for a path that is not there, which no hook is told of
    if error and type(error).__name__ == "UsageError" and _configs in ([], [config]):
        _fail_all(error)
    if config in _configs:
        _configs.remove(config)


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    if _is_outermost() and (chosen := cases.chosen()) is not None:
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in chosen])
        items[:] = [item for item in items if item.nodeid in chosen]


def pytest_collection_finish(session: Any) -> None:
    if _runs_the_tests():
        cases.planned([item.nodeid for item in session.items])
        item = getattr(sys.modules.get("_pytest.unittest"), "TestCaseFunction", None)
        if item and not hasattr(item, "addSubTest"):
            item.addSubTest, item.failfast = _add_subtest, False


def _add_subtest(item: Any, test: Any, subtest: Any, failure: Any) -> None:
    """Let a test go on after a failing subtest. Before pytest 9, that would hide the others."""
    id, label = item.nodeid if _is_outermost() else None, cases.label_of(subtest)
    if failure:
        cases.raised(id, failure[1], "pytest", label)
        if not _relayed:
            _relayed.append(failure[1])
            item.addFailure(test, failure)
    elif id:
        cases.subtest(id, label, "ok")


def pytest_collectreport(report: Any) -> None:
    if _runs_the_tests() and not report.passed:
        cases.ended(report.nodeid, _ENDINGS[report.outcome], is_group=True)


def pytest_runtest_logstart(nodeid: str) -> None:
    _relayed.clear()
    if _runs_the_tests():
        cases.started(nodeid)


def pytest_runtest_logfinish() -> None:
    if _runs_the_tests():
        cases.finished()


def pytest_runtest_logreport(report: Any) -> None:
    if report.outcome in _ENDINGS and (report.when == "call" or not report.passed):
        _ran[:] = [any(_ran) or not report.skipped]
        if not _runs_the_tests():
            return
        if (label := _label(report)) and not report.failed:
            cases.subtest(report.nodeid, label, _ENDINGS[report.outcome])
        else:
            cases.ended(report.nodeid, _ENDINGS[report.outcome])


def pytest_exception_interact(call: Any, report: Any) -> None:
    error = call.excinfo.value
    if type(error).__name__ in ("CollectError", "ConftestImportFailure"):
        error = error.__cause__ or error
    if not any(error is one for one in _relayed):
        cases.raised(report.nodeid if _is_outermost() else None, error, "pytest", _label(report))


def _label(report: Any) -> str | None:
    """Describe the subtest that a report is of, if it is of one."""
    is_a_subtest = type(report).__name__.lower() == "subtestreport"
    return report.head_line[len(report.location[2]) :].strip() if is_a_subtest else None


def pytest_sessionfinish(session: Any) -> None:
    if not hasattr(session.config, "workerinput"):  # of xdist, whose controller hears of all
        records.write("tests", ran=any(_ran))


def _is_outermost() -> bool:
    return len(_configs) == 1 and not cases.IS_NESTED


def _runs_the_tests() -> bool:
    return _is_outermost() and not _configs[0].pluginmanager.has_plugin("dsession")
