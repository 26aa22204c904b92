"""A pytest plugin: pytest catches a failing test's exception, which is the signature.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os

from . import imports
from .capture import record_exception

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NO_TESTS = 5
_SKIP = 125
_ran: list[str] = []


def install() -> None:
    if os.environ.get("FIRSTBAD_RANK_PID") == str(os.getpid()):
        imports.after_import("_pytest.config", _register)


def _register(config: Any) -> None:
    # Through the variable, since pytest looks for its own list of plugins in its own package.
    named = os.environ.get("PYTEST_PLUGINS")
    os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, [named, __name__]))


def pytest_exception_interact(call: Any) -> None:
    error = call.excinfo.value
    if type(error).__name__ == "CollectError":
        error = error.__cause__ or error
    record_exception(error)


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "call" and not report.skipped:
        _ran.append(report.nodeid)


def pytest_sessionfinish(session: Any, exitstatus: int) -> None:
    """Exit as a skip where no test ran, since nothing has passed then."""
    if exitstatus in (0, _NO_TESTS) and not _ran:
        session.exitstatus = _SKIP
