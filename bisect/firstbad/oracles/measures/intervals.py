"""A confidence interval for the typical one of some values, of which a few may be far off."""

import functools
import math
import statistics
from typing import NamedTuple

_TRIMMED = 0.2
ENOUGH = 5
"""From this many values on, the outer ones are trimmed, and their own spread is trusted."""


class Interval(NamedTuple):
    low: float
    middle: float
    high: float


@functools.lru_cache(maxsize=1024)
def interval(values: tuple[float, ...], error: float, noise: float | None = None) -> Interval:
    """Bound their trimmed mean, with this chance of error on each side (Tukey and McLaughlin).

    `noise` is the standard deviation of earlier values, which a few new ones cannot tell.
    """
    count, middle = len(values), statistics.fmean(values)
    own = statistics.stdev(values) if count > 1 else 0.0
    if count < 2 and noise is None:
        return Interval(-math.inf, middle, math.inf)
    if not (own or noise):
        return Interval(middle, middle, middle)
    from scipy import stats  # it takes most of a second

    freedom, standard_error = count - 1, own / math.sqrt(count)
    if count >= ENOUGH:
        middle = float(stats.trim_mean(values, _TRIMMED))
        standard_error = float(stats.mstats.trimmed_stde(values, (_TRIMMED, _TRIMMED)))
        freedom = count - 2 * int(_TRIMMED * count) - 1
    elif noise is not None:
        freedom, standard_error = ENOUGH, max(own, noise) / math.sqrt(count)
    margin = float(stats.t.isf(error, freedom)) * standard_error
    return Interval(middle - margin, middle, middle + margin)
