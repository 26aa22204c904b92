"""The oracle for the output or a series: the bug is that it has other values."""

import functools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from firstbad.model.evidence import Evidence
from firstbad.model.measure import ANYTHING, OUTPUT, Measure
from firstbad.model.probe import Outcome
from firstbad.model.text import counted, one_line
from firstbad.oracles.measures.base import Decision, Measured
from firstbad.oracles.measures.cells import (
    ORDER,
    PRESENT,
    Cell,
    Key,
    Tables,
    differ,
    rounding,
    varies,
)
from firstbad.oracles.measures.series import series_named
from firstbad.oracles.oracle import Again, Runs, Sample

_REPEATS, _IF_NOISY = 3, 6
_QUICK = 1.0
"""Seconds. A run this quick is repeated as often as a noisy one."""
_CUT = 0.001
"""A sample with this much of the change has it: unlike a cost, a value does not drift."""
_TOO_NOISY = 0.01
_SEED = "Set a seed, or pass --tolerance."


@dataclass(frozen=True, eq=False)
class Values(Measured):
    lows: Sequence[Runs] = ()
    """The runs of the low end, and of those before it that lack the change."""
    high: Runs = ()

    def reads(self, run: Evidence) -> bool:
        return self.name == OUTPUT or bool(series_named(run, self.name))

    def decide(self, sample: Sample, fewest: int = 0) -> Decision:
        if not (sample.runs and sample.references):
            return Decision(Outcome.SKIP, doubt=f"No run has shown its {self.name}.")
        outcome, needed, doubt = _placed(self, sample) if self.high else _compared(self, sample)
        lacks_references = not self.high and len(sample.references) < needed
        if lacks_references or len(sample.runs) < max(needed, fewest, self.fewest):
            is_spent = sample.tries >= 2 * _IF_NOISY
            again = None if is_spent else Again(1, paired=lacks_references)
            if len(sample.runs) < needed or lacks_references:
                return Decision(Outcome.SKIP, again, "Too few of its runs ended well.")
            return Decision(outcome, again, doubt)
        return Decision(outcome, None, doubt)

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
        keys = self.changed(tables)
        if self.name == OUTPUT:
            return Measure(self.name, "text", *_lines(tables, keys or tables.keys(0)[-2:-1]))
        key = min(keys) if keys else max(tables.keys(0), key=lambda key: (key.turn, -key.part))
        good, bad = (_typical(tables.column(group, key)) for group in (0, 1))
        return Measure(self.name, "", good, bad, key.turn, key.part)

    def spread(self, sample: Sample) -> tuple[str, Sequence[float]]:
        """A series is shown at the step where the ends are furthest apart."""
        if self.name != OUTPUT and self.high:
            tables = Tables.of(self.name, self.lows[0], self.high, sample.runs)
            key = max(self.changed(tables), key=lambda key: _weight(tables, key), default=None)
            if key and all(isinstance(tables.column(n, key)[0], float) for n in (0, 1)):
                own = tables.column(2, key)
                return f"at step {key.turn}", [cell for cell in own if isinstance(cell, float)]
        levels = self.levels(sample.runs, self.lows[0]) if self.high else []
        return "% of the change", [100 * level for level in levels]

    def changed(self, tables: Tables) -> list[Key]:
        """List the cells in which the first two groups differ."""
        keys = tables.keys(0, 1)
        return [
            key
            for key in keys
            if differ(tables.column(0, key), tables.column(1, key), key, self.tolerance, len(keys))
        ]

    def levels(self, runs: Runs, low: Runs) -> list[float]:
        """Give each run its share of the cells that the change is in, by their weights."""
        tables = Tables.of(self.name, low, self.high, runs)
        weights = {key: _weight(tables, key) for key in self.changed(tables)}
        return [
            sum(weight * self._position(tables, key, table) for key, weight in weights.items())
            / (sum(weights.values()) or 1)
            for table in tables.groups[2]
        ]

    def _position(self, tables: Tables, key: Key, table: dict[Key, Cell]) -> float:
        own, lows = table.get(key), tables.column(0, key)
        low, high = _typical(lows), _typical(tables.column(1, key))
        if own in (low, ANYTHING):
            return 0.0
        if not (isinstance(own, float) and isinstance(low, float)):
            is_like_high = own == high or (isinstance(own, float) and isinstance(high, float))
            return 1.0 if is_like_high else 0.5
        gap, allowed, noise = abs(own - low), rounding(own, low, self.tolerance), _range(lows)
        margin = 1.5 * noise
        if noise > allowed and isinstance(high, float):
            # A few runs may lie close by chance, so leave the room that `differ` does.
            noise = max(noise, _range(tables.column(1, key)))
            margin = max(margin, min(3 * noise, abs(high - low) / 2))
        if gap <= allowed + margin:
            return 0.0
        if isinstance(high, float):
            return gap / (gap + abs(own - high))
        return 0.0 if key.line == "" else 0.5  # a number is no NaN, whatever else it has become


@functools.lru_cache(maxsize=256)
def _compared(oracle: Values, sample: Sample) -> tuple[Outcome, int, str | None]:
    """Say whether it differs from the reference, how many runs that takes, and any doubt."""
    tables = Tables.of(oracle.name, sample.references, sample.runs)
    keys = tables.keys(0, 1)
    both = {key: [*tables.column(0, key), *tables.column(1, key)] for key in keys}
    if not any(varies(cells, oracle.tolerance) for cells in both.values()):
        return Outcome.PASS, 1, None
    noisy = [k for k in keys if any(varies(tables.column(n, k), oracle.tolerance) for n in (0, 1))]
    is_quick = all(run.seconds < _QUICK for run in sample.runs[-1:])
    needed = _IF_NOISY if noisy or is_quick else _REPEATS
    if oracle.changed(tables):
        return Outcome.FAIL, needed, None
    if oracle.name != OUTPUT:
        spreads = [_relative_spread(both[key]) for key in keys]
        if statistics.fmean(spreads) <= max(_TOO_NOISY, oracle.tolerance or 0):
            return Outcome.PASS, needed, None
        doubt = f"In one environment, its {oracle.name} differs from run to run"
        return Outcome.SKIP, needed, f"{doubt}, by up to {max(spreads):.0%}. {_SEED}"
    numbers = [key for key in keys if key.part >= 0 and ANYTHING not in both[key]]
    # A whole number that varies is most likely an id.
    fractions = [key for key in numbers if any(isinstance(c, float) and c % 1 for c in both[key])]
    telling = fractions or numbers or [key for key in keys if key.part == PRESENT]
    left_out = set(noisy).intersection(telling)
    if 2 * len(left_out) > len(telling):
        doubt = "In one environment, most of its output differs from run to run."
        return Outcome.SKIP, needed, f"{doubt} {_SEED}"
    doubt = f"The comparison leaves out {counted(len(noisy), 'part')} of the output that vary"
    return Outcome.PASS, needed, f"{doubt} from run to run. {_SEED}" if noisy else None


@functools.lru_cache(maxsize=256)
def _placed(oracle: Values, sample: Sample) -> tuple[Outcome, int, str | None]:
    """Say which end it is like."""
    by_low = [oracle.levels(sample.runs, low) for low in oracle.lows]
    has_it = {min(levels) >= _CUT for levels in zip(*by_low, strict=True)}
    if len(has_it) > 1:
        doubt = f"In one environment, only some runs show the change in {oracle.name}. {_SEED}"
        return Outcome.SKIP, 1, doubt
    # A single run cannot tell which of its words are random.
    varied = oracle.name == OUTPUT and len({run.output for run in oracle.high}) > 1
    return Outcome.FAIL if has_it.pop() else Outcome.PASS, 3 if varied else 1, None


def _typical(cells: Sequence[Cell]) -> Cell:
    numbers = [cell for cell in cells if isinstance(cell, float)]
    return statistics.median_low(numbers) if len(numbers) == len(cells) else cells[0]


def _range(cells: Sequence[Cell]) -> float:
    numbers = [cell for cell in cells if isinstance(cell, float)]
    return max(numbers) - min(numbers)


def _relative_spread(cells: Sequence[Cell]) -> float:
    numbers = [cell for cell in cells if isinstance(cell, float)]
    if len(numbers) < len(cells):
        return float(len(set(cells)) > 1)
    return (max(numbers) - min(numbers)) / (max(map(abs, numbers)) or 1)


def _weight(tables: Tables, key: Key) -> float:
    """A value that has changed says more than a line that has come or gone."""
    size = min(_relative_spread([_typical(tables.column(group, key)) for group in (0, 1)]), 1.0)
    if key.part == PRESENT:
        return 1.0 if tables.column(0, key)[0] else 0.3
    return 1 + size if key.line else size


def _lines(tables: Tables, keys: Sequence[Key]) -> tuple[str | None, str | None]:
    """Return the first line that differs, as each side has it."""
    if [key.part for key in keys] == [ORDER]:
        return "its lines in one order", "in another"
    lines = [key._replace(part=PRESENT) for key in keys]
    on_both = [key for key in lines if (0, key) in tables.lines and (1, key) in tables.lines]
    found = (
        next(filter(None, (tables.lines.get((n, k)) for k in on_both or lines)), None)
        for n in (0, 1)
    )
    good, bad = (line and one_line(line, 300) for line in found)
    return good, bad
