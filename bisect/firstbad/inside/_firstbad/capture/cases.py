"""Write how each test ends as it does, so that a crash loses none, and say which tests to run."""

from __future__ import annotations

import os
from json import dumps, loads

from .. import records
from . import errors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_EACH_IN_FULL, _MOST_IN_FULL = 200, 1000
"""After the first number of failures, those that look alike share one record. After the second,
a record has only the error's first words."""
_LONGEST_ID = 2000
_WITHIN = " > "  # as in model/evidence.py
_NO_DIGITS = str.maketrans("", "", "0123456789")

IS_NESTED = "FIRSTBAD_TESTING" in os.environ
"""Whether a test has started this process. What it runs is then that test's own business."""

_numbers: dict[object, int] = {}
_running = [os.environ.get("FIRSTBAD_TESTING")]


def chosen() -> set[str] | None:
    """Return the ids of the only tests to run, if there is such a list."""
    if IS_NESTED or "FIRSTBAD_TESTS" not in os.environ:
        return None
    with open(os.environ["FIRSTBAD_TESTS"], "rb") as file:
        split = (id.split(_WITHIN) for id in loads(file.read()))
    # A subtest runs with its test.
    return {_WITHIN.join(parts[: n + 1]) for parts in split for n in range(len(parts))}


def planned(tests: list[str]) -> None:
    """Note all that are to run, so that it shows if the process ends before some."""
    _write("", "planned", tests)


def started(test: str) -> None:
    _now_in(test)
    os.environ["FIRSTBAD_TESTING"] = _running[0] or "1"
    _write(test, "started")


def finished() -> None:
    """Note that a test is over, with its teardown."""
    _now_in(None)


def running() -> str | None:
    """Name the test that is under way, here or in a process above: by its id's start, in JSON."""
    return _running[0]


def _now_in(test: str | None) -> None:
    if not IS_NESTED:
        _running[0] = None if test is None else dumps(test[:_LONGEST_ID])


def ended(test: str, ending: str, is_group: bool = False) -> None:
    """Note an ending. A group, such as a file that cannot be imported, stands for its tests."""
    _write(test, ending, is_group)


def subtest(test: str, label: str, ending: str) -> None:
    """Note a subtest that did not fail."""
    _write(test, "subtest", label[:200], ending)


def label_of(subtest: Any) -> str:
    """Describe one of unittest's by its message and its parameters."""
    label: str = subtest.id()[len(subtest.test_case.id()) :].strip()
    return label


def raised(test: str | None, error: Any, runner: str, subtest: str | None = None) -> None:
    before = _running[0]
    if test is not None:  # a group fails outside any test
        _now_in(test)
    errors.show(error)
    _record(test, error, runner, subtest)
    _running[0] = before


def _record(test: str | None, error: Any, runner: str, subtest: str | None) -> None:
    key: object = len(_numbers)
    if len(_numbers) >= _EACH_IN_FULL:
        key = type(error), _first_words(error).translate(_NO_DIGITS)
    if key not in _numbers:
        _numbers[key] = len(_numbers)
        if len(_numbers) <= _MOST_IN_FULL:
            described = errors.describe(error)
        else:
            link = {"type": type(error).__name__, "message": _first_words(error), "via": "from"}
            described = {"chains": [[link]], "traceback": ""}
        records.write("test", runner=runner, number=_numbers[key], **described)
    if test is not None:
        _write(test, "raised", _numbers[key], subtest and subtest[:200])


def _first_words(error: BaseException) -> str:
    try:
        return str(error).partition("\n")[0][:200]
    except Exception:
        return ""


def _write(*fields: object) -> None:
    if not IS_NESTED:
        records.append(records.path("cases"), f"{dumps(fields)}\n".encode())
