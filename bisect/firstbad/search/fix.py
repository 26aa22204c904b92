"""The search for the first pass after the bad end.

Position 0 is the bad end. Only a pass is a fix: a release that fails in another way is not.
"""

from dataclasses import dataclass

from firstbad.model.answers.bisection import FixStatus
from firstbad.search.steps import Mark, Seen, Try, gaps, spread, where

ONE_BY_ONE = 3
"""Most regressions are fixed by one of the next few releases."""

_UNTESTABLE_TRIES = 8


@dataclass(frozen=True)
class FixConclusion:
    status: FixStatus
    first_fixed: int | None = None


def next_fix_step(count: int, seen: Seen) -> Try | FixConclusion:
    goods = where(seen, Mark.GOOD)
    if not goods:
        for position in _strides(count):
            if position not in seen:
                return Try((position,))
    stop = goods[0] if goods else count
    last_bad = max((p for p in where(seen, Mark.BAD) if p < stop), default=0)
    unknown = gaps(seen, range(last_bad + 1, stop))
    if goods and unknown and unknown[-1].stop == stop:
        return Try(spread(unknown[-1], 1), len(unknown[-1]).bit_length())
    # [B ? ? x ? x] or [B ? ? x G]: the fix may hide before the untestable ones.
    if unknown and unknown[0].start == last_bad + 1:
        return Try(spread(unknown[0], 1), len(unknown[0]).bit_length())
    if unknown and sum(last_bad < p < stop for p in seen) < _UNTESTABLE_TRIES:
        return Try(spread(max(unknown, key=len), 1))
    if goods:
        return FixConclusion(FixStatus.FOUND, stop)
    return FixConclusion(FixStatus.NOT_FIXED if last_bad == count - 1 else FixStatus.UNKNOWN)


def _strides(count: int) -> list[int]:
    """List the positions to try: 1, 2, 3, 5, 9, 17... and the newest."""
    far = (ONE_BY_ONE - 2 + 2**power for power in range(2, count.bit_length() + 1))
    return [p for p in (*range(1, ONE_BY_ONE + 1), *far, count - 1) if 0 < p < count]
