"""What changed for each test of a suite, between a baseline and a candidate."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from firstbad.model.serial import as_json


class CaseChange(StrEnum):
    REGRESSED = "regressed"
    BROKE = "broke"
    """It fails on the candidate, and the baseline skips it or does not have it."""
    FLAKY = "flaky"
    VANISHED = "vanished"
    NEWLY_SKIPPED = "newly-skipped"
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

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


@dataclass(frozen=True)
class SharedCause:
    """Tests that newly fail for one reason."""

    error: str
    tests: tuple[str, ...]
    traceback: str = field(default="", repr=False)

    def to_dict(self) -> dict[str, Any]:
        return as_json(self, "error tests")
