"""The oracle for a cost, such as time or memory: the bug is that it has grown.

Load on the machine multiplies the time of both runs of a pair, so it cancels in their ratio. All
statistics are on the logarithms of those ratios.
"""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Self

from firstbad.model.evidence import Evidence
from firstbad.model.measure import Cost, Measure, cost_named
from firstbad.model.probe import Outcome
from firstbad.oracles.measures.base import Decision, Measured
from firstbad.oracles.measures.intervals import ENOUGH, Interval, interval
from firstbad.oracles.measures.series import series_named
from firstbad.oracles.oracle import Again, Sample

_LOOKS = 5
"""The test is made after each pair, so each look gets only this part of the allowed error. That
this is enough is checked by simulation, in test_confidence.py."""
_WORTH_A_LOOK = 0.05
_CLEAR = 0.25
"""Between two ends, a sample is like one once it is surely this far from the other."""


@dataclass(frozen=True, eq=False)
class Growth(Measured):
    ends: tuple[float, float] | None = None
    """The ratio of each to the reference."""
    noise: float | None = None

    @property
    def cost(self) -> Cost:
        cost = cost_named(self.name)
        assert cost
        return cost

    @property
    def timed(self) -> bool:
        return self.cost.timed

    def reads(self, run: Evidence) -> bool:
        return amount(run, self.name) is not None

    def decide(self, sample: Sample, fewest: int = 0) -> Decision:
        logs = self._logs(sample)
        outcome = self._outcome(self.bounds(sample)) if logs else None
        if len(logs) < self._needed(outcome):
            outcome = None
        if outcome and len(logs) >= max(fewest, self.fewest):
            return Decision(outcome)
        again = Again(1, paired=self.timed or len(sample.references) <= len(logs) > 1)
        is_spent = max(sample.tries, len(logs)) >= self.most_pairs
        return Decision(outcome or Outcome.SKIP, None if is_spent else again, self._doubt(sample))

    def ratio(self, sample: Sample) -> float:
        return self.bounds(sample).middle if self._logs(sample) else 1.0

    def seems_unchanged(self, sample: Sample) -> bool:
        """Whether enough pairs for a pass point to one, however far apart they lie."""
        logs, limit = self._logs(sample), math.log1p(self.least_growth)
        if len(logs) < self._needed(Outcome.PASS):
            return False
        return max(statistics.fmean(logs), statistics.median(logs)) <= limit

    def bounds(self, sample: Sample) -> Interval:
        """Bound its ratio to the reference."""
        noise = self.noise if self.timed else 0.0
        found = interval(self._logs(sample), (1 - self.confidence) / _LOOKS, noise)
        return Interval(*(math.exp(min(log, 700)) for log in found))

    def between(self, low: Sample, high: Sample, earlier: Sequence[Sample] = ()) -> Self:
        logs = self._logs(high)
        noise = statistics.stdev(logs) if len(logs) >= ENOUGH else self.noise
        start = self.ratio(low)
        return replace(self, ends=(start, max(self.ratio(high), start * 1.001)), noise=noise)

    def unbounded(self) -> Self:
        tolerance = self.least_growth
        if self.ends:
            tolerance = min(tolerance, 0.4 * (self.ends[1] / self.ends[0] - 1))
        return replace(self, ends=None, noise=None, known={}, tolerance=tolerance)

    def level(self, sample: Sample) -> float:
        return self._level(self.ratio(sample))

    def apart(self, low: Sample, high: Sample) -> bool:
        grown = self.ratio(high) / self.ratio(low) - 1
        share = self.level(high) - self.level(low)
        return share >= _WORTH_A_LOOK and grown > self.unbounded().least_growth

    def measure(self, sample: Sample) -> Measure:
        good = self._usual(sample)
        bad = self._scaled(good, self.ratio(sample))
        return Measure(self.name, self.cost.unit, self._rounded(good), self._rounded(bad))

    def spread(self, sample: Sample) -> tuple[str, Sequence[float]]:
        own = [self._scaled(self._usual(sample), math.exp(log)) for log in self._logs(sample)]
        return self.cost.unit, own or [self._amount(run) for run in sample.runs]

    def _outcome(self, ratio: Interval) -> Outcome | None:
        """Near the cut either outcome will do, or no number of pairs would be enough there."""
        if self.ends:
            low, middle, high = map(self._level, ratio)
            cut, above, below = 0.5, _CLEAR, 1 - _CLEAR
        else:
            low, middle, high = ratio.low - 1, ratio.middle - 1, ratio.high - 1
            cut, above, below = self.least_growth, self.least_growth / 2, self.least_growth * 2
        if middle > cut:
            return Outcome.FAIL if low > above else None
        return Outcome.PASS if high <= below else None

    def _needed(self, outcome: Outcome | None) -> int:
        """Count the runs that may agree by chance."""
        if not self.timed:
            return 3 if outcome is Outcome.FAIL and not self.ends else 1
        return 2 if self.ends else 3 if outcome is Outcome.PASS else ENOUGH

    def _doubt(self, sample: Sample) -> str:
        if not (logs := self._logs(sample)):
            return f"No pair of runs on one machine has shown its {self.name}."
        ratio = self.bounds(sample)
        return (
            f"After {len(logs)} pairs of runs, its {self.name} may be anything from "
            f"{ratio.low:.2f} to {ratio.high:.3g} times the reference's."
        )

    def _shares_it(self, control: Sample, sample: Sample) -> bool:
        """A control may have changed a little for reasons of its own."""
        grew = super()._shares_it(control, sample)
        return grew and self.ratio(control) ** 2 > self.ratio(sample)

    def _logs(self, sample: Sample) -> tuple[float, ...]:
        return _log_ratios(self.name, self.cost, sample)

    def _level(self, ratio: float) -> float:
        assert self.ends
        return (ratio - self.ends[0]) / (self.ends[1] - self.ends[0])

    def _usual(self, sample: Sample) -> float:
        return statistics.median(map(self._amount, sample.references))

    def _scaled(self, usual: float, ratio: float) -> float:
        floor = self.cost.floor
        return max((usual + floor) * (1 / ratio if self.cost.inverted else ratio) - floor, 0.0)

    def _rounded(self, value: float) -> float:
        return float(f"{value:.4g}") if self.timed else float(round(value))

    def _amount(self, run: Evidence) -> float:
        return amount(run, self.name) or 0.0

    @property
    def least_growth(self) -> float:
        return self.cost.tolerance if self.tolerance is None else self.tolerance


@functools.lru_cache(maxsize=256)
def _log_ratios(name: str, cost: Cost, sample: Sample) -> tuple[float, ...]:
    pairs = sample.pairs if cost.timed else zip(cycle(sample.references), sample.runs)
    logs = ([math.log((amount(run, name) or 0.0) + cost.floor) for run in pair] for pair in pairs)
    return tuple(theirs - own if cost.inverted else own - theirs for theirs, own in logs)


def amount(run: Evidence, name: str) -> float | None:
    """Read a cost, or the median of a series that tells of time."""
    if name in run.costs:
        return run.costs[name]
    values = [v for one in series_named(run, name) for v in one.values if 0 <= v < math.inf]
    return statistics.median(values) if values else None
