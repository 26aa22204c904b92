"""A pytest plugin: pytest catches a failing test's exception, which is the signature.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from typing import Any

from .capture import record_exception

_NO_TESTS = 5
_SKIP = 125
_ran: list[str] = []


def pytest_exception_interact(call: Any) -> None:
    error = call.excinfo.value
    if type(error).__name__ == "CollectError":
        error = error.__cause__ or error
    record_exception(error)


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "call" and not report.skipped:
        _ran.append(report.nodeid)


def pytest_sessionfinish(session: Any, exitstatus: int) -> None:
    """Where every test was skipped, nothing has passed."""
    if exitstatus in (0, _NO_TESTS) and not _ran:
        session.exitstatus = _SKIP
