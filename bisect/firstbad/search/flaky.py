"""A Bayesian search for a bug that shows only in some runs.

The model: candidates before the boundary never show the bug, and from the boundary on each run
shows it with one unknown rate. So one failure proves a candidate bad, while a pass proves little.

With a Beta(a, 1) prior on the rate, f failures and s passes at or after a boundary have the
likelihood B(f + a, s + 1), the Beta function; passes before it have likelihood 1. A boundary
after any failure is impossible. Position 0 is a boundary too: "the good end is already bad".
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from firstbad.model.answers.bisection import Status
from firstbad.search.boundary import PATIENCE, Span
from firstbad.search.steps import Conclusion, Mark, Try

Tally = Counter[int]
Runs = Sequence[tuple[int, Mark]]

DEFAULT_CONFIDENCE = 0.95
DEFAULT_MAX_RUNS = 120

_SEEKING_RUNS = 60
"""Enough to see, 19 times in 20, a bug that shows once in 20 runs."""

_A = 0.25
"""Leans to low rates, so that one lucky failure does not make a few passes look like proof."""

_MOST_RUNS_FOR_A_PASS = 40

_MARGIN = 3
"""The search stops at this fraction of the allowed error. A posterior is right on average over
the prior; the margin makes the stated confidence hold for each rate, down to one in ten."""


@dataclass(frozen=True)
class Goal:
    confidence: float = DEFAULT_CONFIDENCE
    max_runs: int = DEFAULT_MAX_RUNS
    flaky: bool = False


def next_flaky_step(span: Span, runs: Runs, goal: Goal) -> Try | Conclusion:
    passes = Counter(position for position, mark in runs if mark is Mark.GOOD)
    fails = Counter(position for position, mark in runs if mark is Mark.BAD)
    untestable = {position for position, _ in runs} - passes.keys() - fails.keys()
    left = goal.max_runs - len(runs)
    if not fails:
        return _seek_failure(span, passes, untestable, left)

    bad = min(fails)
    chances, rates = _posterior(passes, fails, bad)
    # [G x x B]: no run can tell these boundaries apart, so they are one answer.
    good = next((p for p in range(bad - 1, -1, -1) if p not in untestable), -1)
    confidence = min(1.0, sum(chances[good + 1 :]))
    if good < 0:
        return Conclusion(Status.NO_GOOD, None, range(bad + 1))
    enough = goal.confidence if left <= 0 else 1 - (1 - goal.confidence) / _MARGIN
    if confidence >= enough and passes[good]:
        return Conclusion.between(good, bad, confidence)
    if left <= 0:
        return Conclusion(Status.INCONCLUSIVE, None, range(bad + 1), confidence)
    if confidence >= enough:
        return Try((good,), left)
    testable = [p for p in range(bad + 1) if p not in untestable]
    return Try((_most_informative(testable, chances, rates),), left)


def runs_for_a_pass(marks: Sequence[Mark], goal: Goal) -> int:
    """Count the passes in a row that clear a candidate, from the runs of those with the bug."""
    # On the low side: the rate is known only roughly, and these checks come several in a row.
    rate = marks.count(Mark.BAD) / (len(marks) - marks.count(Mark.UNTESTABLE) + 3)
    needed = math.log((1 - goal.confidence) / 4) / math.log(1 - rate) if rate else math.inf
    return math.ceil(min(needed, _MOST_RUNS_FOR_A_PASS))


def _seek_failure(span: Span, passes: Tally, untestable: set[int], left: int) -> Try | Conclusion:
    testable = [p for p in range(span.count - 1, -1, -1) if p not in untestable]
    if not testable or (not passes and (len(untestable) >= PATIENCE or left <= 0)):
        return Conclusion(Status.UNTESTABLE, None, range(int(span.good_given), span.count))
    if left <= 0 or passes[testable[0]] >= _SEEKING_RUNS:
        return Conclusion(Status.NOT_REPRODUCED)
    if span.bad_given:
        return Try((testable[0],), left)
    # Without a bad end, newer candidates get more of the runs, and none is left out for ever.
    return Try((min(testable, key=lambda p: (passes[p] + 0.2) * (span.count - p)),), left)


def _posterior(passes: Tally, fails: Tally, bad: int) -> tuple[list[float], list[float]]:
    """Give each boundary up to `bad` its probability, and the failure rate that it implies."""
    f = fails.total()
    before = accumulate((passes[p] for p in range(bad)), initial=0)
    after = [passes.total() - count for count in before]
    logs = [math.lgamma(s + 1) - math.lgamma(f + _A + s + 1) for s in after]
    weights = [math.exp(log - logs[-1]) for log in logs]
    total = sum(weights)
    return [weight / total for weight in weights], [(f + _A) / (f + _A + s + 1) for s in after]


def _most_informative(testable: list[int], chances: list[float], rates: list[float]) -> int:
    """Choose the position whose next run says most about the boundary.

    That is the mutual information: H(the run) minus the mean over boundaries of H(the run | it).
    The known bad position is a choice too: its runs pin the rate down, which gives passes weight.
    """
    failing = list(accumulate(c * rate for c, rate in zip(chances, rates, strict=True)))
    noise = list(accumulate(c * _entropy(rate) for c, rate in zip(chances, rates, strict=True)))
    return max(testable, key=lambda p: _entropy(failing[p]) - noise[p])


def _entropy(chance: float) -> float:
    return -sum(p * math.log2(p) for p in (chance, 1 - chance) if p > 0)
