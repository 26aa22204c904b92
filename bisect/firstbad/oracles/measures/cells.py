"""Lay runs out as tables with the same keys, and find the cells in which two groups differ.

A series has a cell for each rank and step. The output has one for each line and each number.
"""

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from firstbad.model.evidence import Evidence
from firstbad.model.measure import ANYTHING, NUMBER, OUTPUT
from firstbad.oracles.measures.series import series_named
from firstbad.oracles.oracle import Runs

Cell = float | str | None


class Key(NamedTuple):
    line: str
    """A line without its numbers; for a series, nothing."""
    turn: int
    """Which of the lines that look so; for a series, the step."""
    part: int
    """Which number of the line, or one of the two below; for a series, the rank."""


PRESENT, ORDER = -1, -2
Table = dict[Key, Cell]

_WORD = re.compile(r"[^\W\d]\w*(?:-\w+)*|\d+[^\W\d]\w*")
_TOKEN = re.compile(rf"{re.escape(ANYTHING)}|(?<![\w.])(?:{NUMBER.pattern})(?![\w])|\s+")
_SINGLE, _DOUBLE, _ZERO = 1e-5, 1e-6, 1e-12
"""What rounding may do to numbers of single and of double precision, and near zero."""
_SURE = 1e-3
"""The chance that any cell of two noisy groups seems to differ, though none does."""


@dataclass(frozen=True)
class Tables:
    """Several groups of runs, each of one environment."""

    groups: Sequence[Sequence[Table]]
    lines: dict[tuple[int, Key], str]
    """The line behind each key, in each group's first run."""

    @classmethod
    def of(cls, name: str, *groups: Runs) -> "Tables":
        if name != OUTPUT:
            return cls([[_of_series(run, name) for run in runs] for runs in groups], {})
        # A word that not every run of any one group prints, such as a random name, is left out.
        steady = set().union(*(set.intersection(*map(_words, runs)) for runs in groups if runs))
        read = [[_of_output(run, steady) for run in runs] for runs in groups]
        common = set.intersection(*({*lines} for runs in read for _, lines in runs))
        for table, lines in (one for runs in read for one in runs):
            order = [key for key in lines if key in common]
            table[Key("", 0, ORDER)] = str(hash(tuple(order)))
        first = {(n, k): v for n, runs in enumerate(read) if runs for k, v in runs[0][1].items()}
        return cls([[table for table, _ in runs] for runs in read], first)

    def column(self, group: int, key: Key) -> list[Cell]:
        return [table.get(key) for table in self.groups[group]]

    def keys(self, *groups: int) -> list[Key]:
        tables = (table for group in groups for table in self.groups[group])
        return list(dict.fromkeys(key for table in tables for key in table))


def differ(
    first: Sequence[Cell], second: Sequence[Cell], key: Key, tolerance: float | None, among: int
) -> bool:
    """Whether a cell differs between two groups, by more than each differs from itself."""
    if ANYTHING in (*first, *second):
        return False
    numbers = [[cell for cell in side if isinstance(cell, float)] for side in (first, second)]
    if len(numbers[0]) < len(first) or len(numbers[1]) < len(second):
        kinds = [{float if isinstance(c, float) else c for c in side} for side in (first, second)]
        is_of_a_line = key.line and key.part >= 0 and None in kinds[0] | kinds[1]
        return len(kinds[0]) == len(kinds[1]) == 1 and kinds[0] != kinds[1] and not is_of_a_line
    before, after = map(statistics.median, numbers)
    gap, allowed = abs(after - before), rounding(before, after, tolerance)
    spread = max(max(side) - min(side) for side in numbers)
    if gap <= allowed + 3 * spread:
        return False
    if spread <= allowed:
        return True
    if key.line:  # a number in the output that varies may be a time, or a process's id
        size = max(abs(before), abs(after))
        if before.is_integer() or not spread < size / 100 < gap:
            return False
    from scipy import stats

    sides = [(statistics.fmean(side), statistics.pstdev(side), len(side)) for side in numbers]
    return bool(stats.ttest_ind_from_stats(*sides[0], *sides[1]).pvalue < _SURE / among)


def varies(cells: Sequence[Cell], tolerance: float | None) -> bool:
    numbers = [cell for cell in cells if isinstance(cell, float)]
    if len(numbers) < len(cells):
        return len(set(cells)) > 1 and ANYTHING not in cells
    return max(numbers) - min(numbers) > rounding(min(numbers), max(numbers), tolerance)


def rounding(one: float, other: float, tolerance: float | None) -> float:
    """Return the largest gap between two numbers that is no change."""
    size = max(abs(one), abs(other))
    if tolerance is not None:
        return tolerance * size
    if one.is_integer() and other.is_integer():
        return 0.0
    written = [Decimal(repr(number)).normalize().as_tuple() for number in (one, other)]
    digits = max(len(number.digits) for number in written)
    is_single = digits <= 9 or all(math.frexp(n)[0] * 2**24 % 1 == 0 for n in (one, other))
    # A number that was rounded for print may flip its last digit, unless it has only a few.
    last_digit = 1.01 * 10.0 ** min(int(n.exponent) for n in written) if digits >= 4 else 0.0
    return max((_SINGLE if is_single else _DOUBLE) * size, last_digit, _ZERO)


def _of_series(run: Evidence, name: str) -> Table:
    return {
        Key("", step, one.rank or 0): value if math.isfinite(value) else str(value)
        for one in series_named(run, name)
        for step, value in enumerate(one.values, 1)
    }


def _words(run: Evidence) -> set[str]:
    return {word for line in run.output for word in _WORD.findall(_TOKEN.sub(" ", line))}


def _of_output(run: Evidence, steady: set[str]) -> tuple[Table, dict[Key, str]]:
    table: Table = {}
    lines: dict[Key, str] = {}
    turns: Counter[str] = Counter()
    for line in run.output:
        tokens = [token for token in _TOKEN.findall(line) if token.strip()]
        # Columns are padded to their widest number, so spaces do not count.
        shape = _TOKEN.sub(lambda token: " # " if token[0].strip() else " ", line)
        shape = "".join(_WORD.sub(lambda w: w[0] if w[0] in steady else "?", shape).split())
        turns[shape] += 1
        lines[Key(shape, turns[shape], PRESENT)] = line
        table[Key(shape, turns[shape], PRESENT)] = "printed"
        for part, token in enumerate(tokens):
            table[Key(shape, turns[shape], part)] = _cell(token)
    return table, lines


def _cell(token: str) -> Cell:
    if token == ANYTHING or (len(token) > 15 and token.lstrip("+-").isdecimal()):
        return token
    return float(token) if math.isfinite(float(token)) else str(float(token))
