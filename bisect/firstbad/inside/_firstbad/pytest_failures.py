"""A pytest plugin: pytest catches a failing test's exception, which is the signature.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os

from . import errors, imports, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_cases: dict[str, str] = {}
_ENDINGS = {"passed": "ok", "failed": "exception", "skipped": "skip"}


def install() -> None:
    imports.after_import("_pytest.config", _register)


def _register(config: Any) -> None:
    # Through the variable, since pytest looks for its own list of plugins in its own package.
    named = os.environ.get("PYTEST_PLUGINS", "").split(",")
    os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, dict.fromkeys([*named, __name__])))


def pytest_exception_interact(call: Any) -> None:
    error = call.excinfo.value
    if type(error).__name__ == "CollectError":
        error = error.__cause__ or error
    records.write("test", runner="pytest", **errors.describe(error))


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "call" or not report.passed:
        _cases[report.nodeid] = _ENDINGS.get(report.outcome, "skip")


def pytest_sessionfinish(session: Any) -> None:
    if not hasattr(session.config, "workerinput"):  # of xdist, whose controller hears of all
        records.write("tests", cases=[*_cases.items()])
