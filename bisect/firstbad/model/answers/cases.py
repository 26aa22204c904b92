"""What changed for each test of a suite, between a baseline and a candidate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from firstbad.model.basics.serial import as_json


class CaseChange(StrEnum):
    REGRESSED = "regressed"
    BROKE = "broke"
    """It fails on the candidate; the baseline skips it, lacks it or has another type of error."""
    FLAKY = "flaky"
    VANISHED = "vanished"
    NEWLY_SKIPPED = "newly-skipped"
    NOT_REACHED = "not-reached"
    """The baseline's run ended before it, and the candidate does not pass it either."""
    UNTESTABLE = "untestable"
    """The candidate does not pass it, but virtual GPUs cannot tell: one side met a gap, say."""
    STILL_FAILING = "still-failing"
    REPORTED = "reported"
    """It regressed or broke, and an earlier `--new` has said so."""
    FIXED = "fixed"
    UNCHANGED = "unchanged"

    @property
    def disqualifies(self) -> bool:
        return self in (CaseChange.REGRESSED, CaseChange.BROKE)


@dataclass(frozen=True, slots=True)
class CaseRow:
    id: str
    baseline: str | None
    """`pass`, `fail` or `skip`. None where that side does not have it."""
    candidate: str | None
    change: CaseChange
    error: str | None = None
    is_group: bool = False
    """Whether it is a file or a class that failed or was skipped whole, in its tests' place."""

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


def share_of_old_failures(tests: Sequence[CaseRow]) -> float:
    """Say what part of the tests that ran fails on both sides.

    A file that cannot be imported counts for as many tests as the others have on average.
    """
    ran = [test for test in tests if test.baseline in ("pass", "fail")]
    alone = [test.id for test in tests if not test.is_group]
    homes = {id.partition("::")[0] if "::" in id else id.rpartition(".")[0] for id in alone}
    size = len(alone) / len(homes) if homes else 1

    def weight(some: Iterable[CaseRow]) -> float:
        return sum(size if test.is_group else 1 for test in some)

    return weight(t for t in ran if t.change is CaseChange.STILL_FAILING) / (weight(ran) or 1)


@dataclass(frozen=True)
class SharedCause:
    """Tests that newly fail for one reason."""

    error: str
    tests: tuple[str, ...]
    traceback: str = field(default="", repr=False)

    def to_dict(self) -> dict[str, Any]:
        return as_json(self, "error tests")
