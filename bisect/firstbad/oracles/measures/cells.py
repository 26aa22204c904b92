"""One place in the output or a series, across groups of runs, and whether two groups differ there.

A series has a cell for each rank and step. The output has one for each line and each number.
"""

import math
import statistics
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from firstbad.model.measure import ANYTHING
from firstbad.oracles.measures.precision import Format, Number, number, rounding

Cell = Number | str | None

_SURE = 1e-3
"""The chance that any cell of two noisy groups seems to differ, though none does."""


class Kind(Enum):
    STEP = auto()
    NUMBER = auto()
    LINE = auto()
    """Whether it was printed."""
    WORDS = auto()
    """Of a line on standard error that stands in another's place."""
    ORDER = auto()
    NOTICE = auto()
    """A line that comes or goes on standard error, which is no change."""


class Row(NamedTuple):
    kind: Kind
    groups: Sequence[Sequence[Cell]]
    """For each group of runs of one environment, each run's cell."""
    rank: int | None
    place: int = 0
    """The step, or which number of the line."""
    lines: Sequence[str | None] = ()
    """The line in each group's first run."""


def cell(token: str | None, column: Format) -> Cell:
    if token is None or token == ANYTHING or (len(token) > 15 and token.lstrip("+-").isdecimal()):
        return token
    return number(token, column) if math.isfinite(float(token)) else str(float(token))


def numbers_in(cells: Sequence[Cell]) -> list[Number]:
    return [one for one in cells if isinstance(one, Number)]


def differ(row: Row, tolerance: float | None, among: int) -> bool:
    """Whether a cell differs between the first two groups, by more than each does from itself."""
    first, second = row.groups[:2]
    if row.kind is Kind.NOTICE or ANYTHING in first or ANYTHING in second:
        return False
    numbers = [sorted(numbers_in(first)), sorted(numbers_in(second))]
    if len(numbers[0]) < len(first) or len(numbers[1]) < len(second):
        kinds = [{float if isinstance(c, float) else c for c in side} for side in (first, second)]
        is_of_a_line = row.kind in (Kind.NUMBER, Kind.WORDS) and None in kinds[0] | kinds[1]
        return len(kinds[0]) == len(kinds[1]) == 1 and kinds[0] != kinds[1] and not is_of_a_line
    before, after = (side[(len(side) - 1) // 2] for side in numbers)
    gap, spread = abs(after - before), max(side[-1] - side[0] for side in numbers)
    if gap <= 3 * spread or gap <= (allowed := rounding(before, after, tolerance)) + 3 * spread:
        return False
    if spread <= allowed:
        return True
    if row.kind is Kind.NUMBER:  # one that varies may be a time, or a process's id
        size = max(abs(before), abs(after))
        if before.is_integer() or not spread < size / 100 < gap:
            return False
    from scipy import stats

    sides = [(statistics.fmean(side), statistics.pstdev(side), len(side)) for side in numbers]
    return bool(stats.ttest_ind_from_stats(*sides[0], *sides[1]).pvalue < _SURE / among)


def varies(cells: Sequence[Cell], tolerance: float | None) -> bool:
    numbers = numbers_in(cells)
    if len(numbers) < len(cells):
        return len(set(cells)) > 1 and ANYTHING not in cells
    least, most = min(numbers), max(numbers)
    return most > least and most - least > rounding(least, most, tolerance)
