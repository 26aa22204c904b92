"""A pytest plugin: pytest catches a failing test's exception, which is the signature.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from typing import Any

from .capture import record_exception


def pytest_exception_interact(call: Any) -> None:
    error = call.excinfo.value
    if type(error).__name__ == "CollectError":
        error = error.__cause__ or error
    record_exception(error)
