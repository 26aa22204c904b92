"""The words that the searches share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum
from itertools import groupby


class Verdict(Enum):
    GOOD = "good"
    BAD = "bad"
    UNTESTABLE = "untestable"


Seen = Mapping[int, Verdict]


class Status(StrEnum):
    FOUND = "found"
    RANGE = "range"
    NOT_REPRODUCED = "not-reproduced"
    NO_GOOD = "no-good"
    UNTESTABLE = "untestable"
    COMPANION = "companion"
    CONTROL_FAILED = "control-failed"
    INCONCLUSIVE = "inconclusive"

    @property
    def located(self) -> bool:
        """Whether there is a pass with a failure after it."""
        return self in (Status.FOUND, Status.RANGE)


@dataclass(frozen=True)
class Try:
    positions: tuple[int, ...]
    left: int | None = None
    """About how many probes remain, these included, where that can be told."""
    line_check: bool = False
    """A boundary is known; this checks whether the bad end's own release line has one too."""


@dataclass(frozen=True)
class Answer:
    status: Status
    last_good: int | None = None
    candidates: range = range(0)
    """Every position that may be the first bad one."""
    confidence: float | None = None

    @classmethod
    def between(cls, good: int, bad: int, confidence: float | None = None) -> Answer:
        status = Status.FOUND if bad == good + 1 else Status.RANGE
        return cls(status, good, range(good + 1, bad + 1), confidence)


def where(seen: Seen, verdict: Verdict) -> list[int]:
    return sorted(position for position in seen if seen[position] is verdict)


def gaps(seen: Seen, positions: Iterable[int]) -> list[range]:
    """The runs of neighbouring positions that have not been probed."""
    runs = (list(run) for probed, run in groupby(positions, seen.__contains__) if not probed)
    return [range(run[0], run[-1] + 1) for run in runs]


def spread(gap: range, count: int) -> tuple[int, ...]:
    """Up to `count` positions that cut a gap into equal parts."""
    return tuple(sorted({gap[len(gap) * part // (count + 1)] for part in range(1, count + 1)}))
