"""The oracle for the output or a series: the bug is that it has other values."""

import functools
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self, TypeVar

from firstbad.model.basics.text import counted
from firstbad.model.evidence import Evidence
from firstbad.model.measure import ANYTHING, EVERYTHING, OUTPUT, Measure
from firstbad.model.probe import Outcome
from firstbad.oracles.measures import shown
from firstbad.oracles.measures.base import Decision, Measured
from firstbad.oracles.measures.cells import Cell, Kind, Row, differ, numbers_in, varies
from firstbad.oracles.measures.precision import Number, rounding
from firstbad.oracles.measures.series import series_named
from firstbad.oracles.measures.tables import Section, Source, Tables
from firstbad.oracles.measures.windows import TOKEN
from firstbad.oracles.oracle import Again, Runs, Sample

_REPEATS, _IF_NOISY = 3, 6
_QUICK = 1.0
"""Seconds. A run this quick is repeated as often as a noisy one."""
_CUT = 0.001
"""A sample with this much of the change has it: unlike a cost, a value does not drift."""
_TOO_NOISY = 0.01
_SEED = "Set a seed, or pass --tolerance."
_NOTICES = "The comparison leaves out lines that only one side prints on standard error."

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Values(Measured):
    lows: Sequence[Runs] = ()
    """The runs of the low end, and of those before it that lack the change."""
    high: Runs = ()

    @property
    def needs_fresh_starts(self) -> bool:
        # All runs of one parent share its layout in memory, and lack what its imports print.
        return self.name in (OUTPUT, EVERYTHING)

    def reads(self, run: Evidence) -> bool:
        return self.name == OUTPUT or bool(series_named(run, self.name))

    def decide(self, sample: Sample, fewest: int = 0) -> Decision:
        if not (sample.runs and sample.references):
            return Decision(Outcome.SKIP, doubt=f"No run has shown its {self.name}.")
        outcome, needed, doubt = _placed(self, sample) if self.high else _compared(self, sample)
        lacks_references = not self.high and len(sample.references) < needed
        is_spent = sample.tries >= 2 * _IF_NOISY
        again = None if is_spent else Again(1, paired=lacks_references)
        if lacks_references or len(sample.runs) < needed:
            return Decision(Outcome.SKIP, again, "Too few of its runs ended well.")
        wants_more = len(sample.runs) < max(fewest, self.fewest)
        return Decision(outcome, again if wants_more else None, doubt)

    def between(self, low: Sample, high: Sample, earlier: Sequence[Sample] = ()) -> Self:
        return replace(self, lows=[one.runs for one in (low, *earlier)], high=high.runs)

    def unbounded(self) -> Self:
        return replace(self, lows=(), high=(), known={})

    def level(self, sample: Sample) -> float:
        return statistics.fmean(self.levels(sample.runs, self.lows[0]))

    def apart(self, low: Sample, high: Sample) -> bool:
        return self.level(high) - self.level(low) >= _CUT

    def measure(self, sample: Sample) -> Measure:
        tables = Tables.of(self.name, sample.references, sample.runs)
        if found := _first_change(tables, self.tolerance):
            return shown.change(self.name, tables, *found)
        is_same = _compared(self, sample)[0] is Outcome.PASS
        return shown.last(self.name, tables, is_same)

    def spread(self, sample: Sample) -> tuple[str, Sequence[float]]:
        """A series is shown at the step where the ends are furthest apart."""
        if self.name != OUTPUT and self.high:
            tables = Tables.of(self.name, self.lows[0], self.high, sample.runs)
            row = max(_changes(tables, self.tolerance), key=_weight, default=None)
            if row and all(isinstance(cells[0], float) for cells in row.groups[:2]):
                own = _for_each(sample.runs, row.groups[2])
                return f"at step {row.place}", [*map(float, numbers_in(own))]
        levels = self.levels(sample.runs, self.lows[0]) if self.high else []
        return "% of the change", [100 * level for level in levels]

    def levels(self, runs: Runs, low: Runs) -> list[float]:
        """Give each run its share of the cells that the change is in, by their weights."""
        tables = Tables.of(self.name, low, self.high, runs)
        return _for_each(runs, _levels(tables, self.tolerance))


def _for_each(runs: Runs, values: Sequence[T]) -> list[T]:
    """Tables have one entry for runs that are all alike."""
    return [*values] * (len(runs) // max(len(values), 1))


def _changes(tables: Tables, tolerance: float | None, *sections: Section) -> Iterator[Row]:
    among = tables.size
    return (row for row in tables.rows(*sections) if differ(row, tolerance, among))


@functools.lru_cache(maxsize=256)
def _first_change(tables: Tables, tolerance: float | None) -> tuple[Section, Row] | None:
    if not _variation(tables, tolerance)[0]:
        return None
    rows = ((one, next(_changes(tables, tolerance, one), None)) for one in tables.sections)
    found = ((section, row) for section, row in rows if row)
    if tables.is_output:
        return next(found, None)
    return min(found, key=lambda one: one[1].place, default=None)


@functools.lru_cache(maxsize=256)
def _variation(tables: Tables, tolerance: float | None) -> tuple[bool, bool]:
    """Say whether any two of all the runs differ, and if not, whether notices come or go."""
    has_notices = False
    for row in tables.rows():
        if row.kind is Kind.NOTICE:
            has_notices = True
        elif varies([*chain(*row.groups)], tolerance):
            return True, False
    return False, has_notices


@functools.lru_cache(maxsize=256)
def _compared(oracle: Values, sample: Sample) -> tuple[Outcome, int, str | None]:
    """Say whether it differs from the reference, how many runs that takes, and any doubt."""
    tables, tolerance = Tables.of(oracle.name, sample.references, sample.runs), oracle.tolerance
    has_variation, has_notices = _variation(tables, tolerance)
    outcome, needed, doubt = Outcome.PASS, 1, _NOTICES if has_notices else None
    if has_variation:
        sides = (replace(tables, groups=(group,)) for group in tables.groups)
        is_noisy = any(_variation(side, tolerance)[0] for side in sides)
        is_quick = all(run.seconds < _QUICK for run in sample.runs[-1:])
        needed = _IF_NOISY if is_noisy or is_quick else _REPEATS
        if min(len(sample.runs), len(sample.references)) < needed:
            return Outcome.SKIP, needed, None
        if _first_change(tables, tolerance):
            return Outcome.FAIL, needed, None
        outcome, doubt = _despite_the_noise(oracle.name, tables, tolerance)
    if outcome is Outcome.PASS and tables.is_cut:
        doubt = f"A part of its {oracle.name} was not kept, and may differ."
        return Outcome.SKIP, needed, f"{doubt} Have it print or log less."
    return outcome, needed, doubt


@functools.lru_cache(maxsize=256)
def _despite_the_noise(
    name: str, tables: Tables, tolerance: float | None
) -> tuple[Outcome, str | None]:
    """Say whether runs that show no change have enough in common to be called the same."""
    if not tables.is_output:
        total = most = 0.0
        for row in tables.rows():
            spread = max(map(_relative_spread, row.groups))
            if varies(cells := [*chain(*row.groups)], tolerance):
                spread = _relative_spread(cells)
            total, most = total + spread, max(most, spread)
        if total / tables.size <= max(_TOO_NOISY, tolerance or 0):
            return Outcome.PASS, None
        doubt = f"In one environment, its {name} differs from run to run"
        return Outcome.SKIP, f"{doubt}, by up to {most:.0%}. {_SEED}"
    noisy: Counter[tuple[str, bool]] = Counter()
    for section in tables.sections:
        for row in tables.rows(section):
            if row.kind is not Kind.NOTICE and any(varies(own, tolerance) for own in row.groups):
                noisy[_telling(row), tables.is_an_aside(section)] += 1
    if _is_mostly_noise(tables, {kind: n for (kind, aside), n in noisy.items() if not aside}):
        doubt = "In one environment, most of its output differs from run to run."
        return Outcome.SKIP, f"{doubt} {_SEED}"
    doubt = f"The comparison leaves out {counted(noisy.total(), 'part')} of the output that vary"
    return Outcome.PASS, f"{doubt} from run to run. {_SEED}" if noisy else None


def _telling(row: Row) -> str:
    if row.kind is not Kind.NUMBER:
        return "lines" if row.kind is Kind.LINE else "other"
    return "fractions" if any(n % 1 for n in numbers_in([*chain(*row.groups)])) else "whole"


def _is_mostly_noise(tables: Tables, noisy: Mapping[str, int]) -> bool:
    """Go by the fractions if it has any, since a whole number that varies is most likely an id."""
    source, fractions, whole, lines = tables.groups[0][0], 0, 0, 0
    sections = (one for one in tables.sections if not tables.is_an_aside(one))
    for text in (text for section in sections for text in source.texts(section)):
        numbers = [float(token) for token in TOKEN.findall(text) if token != ANYTHING]
        own = sum(number % 1 > 0 for number in numbers)
        fractions, whole = fractions + own, whole + len(numbers) - own
        lines += text.count("\n") + 1
        if fractions >= max(2 * noisy.get("fractions", 0), 1):
            return False
    if fractions or "fractions" in noisy:
        return True
    return 2 * noisy.get("whole", 0) > whole if whole else 2 * noisy.get("lines", 0) > lines


@functools.lru_cache(maxsize=256)
def _placed(oracle: Values, sample: Sample) -> tuple[Outcome, int, str | None]:
    """Say which end it is like."""
    by_low = [oracle.levels(sample.runs, low) for low in oracle.lows]
    has_it = {min(levels) >= _CUT for levels in zip(*by_low, strict=True)}
    if len(has_it) > 1:
        doubt = f"In one environment, only some runs show the change in {oracle.name}. {_SEED}"
        return Outcome.SKIP, 1, doubt
    # A single run cannot tell which of its words are random.
    varied = oracle.name == OUTPUT and len({Source.of(run, OUTPUT) for run in oracle.high}) > 1
    return Outcome.FAIL if has_it.pop() else Outcome.PASS, 3 if varied else 1, None


@functools.lru_cache(maxsize=256)
def _levels(tables: Tables, tolerance: float | None) -> tuple[float, ...]:
    low, high, runs = tables.groups
    if {*runs} <= {*low}:
        return (0.0,) * len(runs)
    if len({*runs, *high}) == 1:
        return (1.0,) * len(runs)
    total, sums, least = 0.0, [0.0] * len(runs), [0.0] * len(runs)
    for row in _changes(tables, tolerance):
        total += (weight := _weight(row))
        is_steady = all(len(set(cells)) == 1 for cells in row.groups[:2])
        for at, own in enumerate(row.groups[2]):
            sums[at] += weight * (position := _position(row, own, tolerance))
            if is_steady and position > 0.5:  # one such cell counts, among however many
                least[at] = 2 * _CUT
    return tuple(max(own / (total or 1), floor) for own, floor in zip(sums, least, strict=True))


def _position(row: Row, own: Cell, tolerance: float | None) -> float:
    lows, highs = row.groups[:2]
    low, high = shown.typical(lows), shown.typical(highs)
    if own in (low, ANYTHING):
        return 0.0
    if not (isinstance(own, Number) and isinstance(low, Number)):
        is_like_high = own == high or (isinstance(own, float) and isinstance(high, float))
        return 1.0 if is_like_high else 0.5
    gap, allowed, noise = abs(own - low), rounding(own, low, tolerance), _range(lows)
    margin = 1.5 * noise
    if noise > allowed and isinstance(high, float):
        # A few runs may lie close by chance, so leave the room that `differ` does.
        noise = max(noise, _range(highs))
        margin = max(margin, min(3 * noise, abs(high - low) / 2))
    if gap <= allowed + margin:
        return 0.0
    if isinstance(high, float):
        return gap / (gap + abs(own - high))
    return 0.0 if row.kind is Kind.STEP else 0.5  # a number is no NaN, whatever else it has become


def _range(cells: Sequence[Cell]) -> float:
    numbers = numbers_in(cells)
    return max(numbers) - min(numbers)


def _relative_spread(cells: Sequence[Cell]) -> float:
    numbers = numbers_in(cells)
    if len(numbers) < len(cells):
        return float(len(set(cells)) > 1)
    return _range(numbers) / (max(map(abs, numbers)) or 1)


def _weight(row: Row) -> float:
    """A value that has changed says more than a line that has come or gone."""
    size = min(_relative_spread([shown.typical(cells) for cells in row.groups[:2]]), 1.0)
    if row.kind is Kind.LINE:
        return 1.0 if row.groups[0][0] else 0.3
    return size if row.kind in (Kind.STEP, Kind.ORDER) else 1 + size
