"""The ladder of build tools for packages that come as source only."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from firstbad.environments.uv import Unbuildable

TOOLS = ("setuptools", "wheel", "cython", "setuptools-scm", "packaging", "flit-core", "poetry-core")

_LAST_DAYS = (
    datetime(2020, 3, 1, tzinfo=UTC),  # setuptools still has Feature (markupsafe 1.0)
    datetime(2021, 9, 1, tzinfo=UTC),  # setuptools still has use_2to3
    datetime(2023, 7, 1, tzinfo=UTC),  # Cython is still 0.29 (PyYAML 5.4.1)
)


def ladder(cutoff: datetime | None) -> list[datetime | None]:
    """List the days to take build tools from: the release's own, later ones, today (None).

    That day's tools may crash on a newer Python or not exist yet, and today's break old sources.
    """
    if cutoff is None:
        return [None, *reversed(_LAST_DAYS)]
    return [cutoff, *(day for day in _LAST_DAYS if day > cutoff), None]


def climb(cutoff: datetime | None, attempt: Callable[[datetime | None], None]) -> None:
    """Try each day in turn, for as long as it is a build that fails.

    If all fail, the error is the one with today's tools, which is what the user would see.
    """
    failures = {}
    for day in ladder(cutoff):
        try:
            return attempt(day)
        except Unbuildable as failure:
            failures[day] = failure
            if not re.search(r"Failed to (download and )?build", failure.output):
                break
    raise failures.get(None) or failures[day]
