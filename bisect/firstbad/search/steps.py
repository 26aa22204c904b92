"""The words that the searches share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import groupby
from typing import Self

from firstbad.model.answers.bisection import Status


class Mark(Enum):
    """What a search knows of a candidate."""

    GOOD = "good"
    BAD = "bad"
    UNTESTABLE = "untestable"


Seen = Mapping[int, Mark]


@dataclass(frozen=True)
class Try:
    positions: tuple[int, ...]
    left: int | None = None
    """About how many probes remain, these included, where that can be told."""
    line_check: bool = False
    """A boundary is known; this checks whether the bad end's own release line has one too."""


@dataclass(frozen=True)
class Conclusion:
    status: Status
    last_good: int | None = None
    candidates: range = range(0)
    """Every position that may be the first bad one."""
    confidence: float | None = None

    @classmethod
    def between(cls, good: int, bad: int, confidence: float | None = None) -> Self:
        status = Status.FOUND if bad == good + 1 else Status.RANGE
        return cls(status, good, range(good + 1, bad + 1), confidence)


def where(seen: Seen, mark: Mark) -> list[int]:
    return sorted(position for position in seen if seen[position] is mark)


def gaps(seen: Seen, positions: Iterable[int]) -> list[range]:
    """List the runs of neighbouring positions that have not been probed."""
    runs = (list(run) for probed, run in groupby(positions, seen.__contains__) if not probed)
    return [range(run[0], run[-1] + 1) for run in runs]


def spread(gap: range, count: int) -> tuple[int, ...]:
    """Choose up to `count` positions that cut a gap into equal parts."""
    return tuple(sorted({gap[len(gap) * part // (count + 1)] for part in range(1, count + 1)}))
