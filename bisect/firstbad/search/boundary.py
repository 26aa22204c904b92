"""The search for a good candidate right before a bad one.

In the drawings G is good, B bad, x untestable and ? not probed.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from firstbad.model.answers.bisection import Status
from firstbad.search.steps import Conclusion, Mark, Seen, Try, gaps, spread, where

PATIENCE = 16
"""How many untestable candidates to try while looking for an end, before giving up."""

_LIKELIER = 8
"""How much likelier the first release of a line is to bring a bug than a patch release is."""
_WORTH_A_GUESS = 0.3


@dataclass(frozen=True)
class Span:
    """The candidates from the good end (0) to the bad end (`count - 1`)."""

    count: int
    good_given: bool = True
    """If not, position 0 is merely the oldest candidate."""
    bad_given: bool = True
    """If not, the last position is merely the newest."""
    line_start: int = 0
    """Where the bad end's own release line begins."""
    new_lines: frozenset[int] = frozenset()
    """Where any release line begins."""
    odds: Mapping[int, float] = field(default_factory=dict)
    """How likely each position is to bring the bug, where its code has been looked at."""
    most_tries: int = 30
    """How many candidates to try without a bad end, before none is taken to be bad."""


def next_step(span: Span, seen: Seen, width: int = 1) -> Try | Conclusion:
    """Choose up to `width` positions to probe, or conclude."""
    bads = where(seen, Mark.BAD)
    if not bads:
        return _seek_bad(span, seen, width)
    goods = [position for position in where(seen, Mark.GOOD) if position < bads[-1]]
    if not goods:
        return _seek_good(span, seen, bads)
    good = goods[-1]
    bad = next(position for position in bads if position > good)
    if unknown := gaps(seen, range(good + 1, bad)):
        return _narrow(span, seen, unknown, good, bad, width)
    # [G B ? | ? ? B]: the older line may have had the bug backported, and this one start clean.
    if bad < span.line_start <= bads[-1]:
        line = range(span.line_start, bads[-1] + 1)
        first = next(p for p in line if seen.get(p) is not Mark.UNTESTABLE)
        if first not in seen:
            return Try((first,), 1, line_check=True)
    return Conclusion.between(good, bad)


def upcoming(span: Span, seen: Seen, steps: int = 3) -> dict[int, float]:
    """Say how likely each position is to be probed within the next steps, if that is likely."""
    found: dict[int, float] = {}

    def follow(seen: Seen, chance: float, steps: int) -> None:
        if steps and chance >= _WORTH_A_GUESS and isinstance(step := next_step(span, seen), Try):
            position = step.positions[0]
            found[position] = found.get(position, 0.0) + chance
            passes = _chance_to_pass(span, seen, position)
            follow({**seen, position: Mark.GOOD}, chance * passes, steps - 1)
            follow({**seen, position: Mark.BAD}, chance * (1 - passes), steps - 1)

    follow(seen, 1.0, steps)
    return found


def _chance_to_pass(span: Span, seen: Seen, position: int) -> float:
    """An end is taken to be as the user says."""
    if position == span.count - 1 and span.bad_given:
        return 0.0
    if position == 0 and span.good_given:
        return 1.0
    good = max((p for p in where(seen, Mark.GOOD) if p < position), default=None)
    bad = min((p for p in where(seen, Mark.BAD) if p > position), default=None)
    if good is None or bad is None:
        return 0.5
    odds = _odds(span, range(good + 1, bad + 1))
    return sum(odds[position - good :]) / sum(odds)


def _odds(span: Span, positions: Iterable[int]) -> list[float]:
    """Say how likely each is to bring the bug."""
    if span.odds:
        return [span.odds.get(p, 1.0) for p in positions]
    return [_LIKELIER if p in span.new_lines else 1.0 for p in positions]


def boundaries(seen: Seen) -> list[tuple[int, int]]:
    """List each pair of neighbouring testable probes that disagree. A clean history has one."""
    testable = sorted(p for p in seen if seen[p] is not Mark.UNTESTABLE)
    return [(a, b) for a, b in pairwise(testable) if seen[a] is not seen[b]]


def _narrow(span: Span, seen: Seen, unknown: list[range], good: int, bad: int, width: int) -> Try:
    # [G ? ? x ? x ? ? B]: a gap between two x is likely untestable too, so it comes last.
    gap = max(unknown, key=lambda g: (g.start == good + 1 or g.stop == bad, len(g)))
    left = sum(map(len, unknown)).bit_length()
    if width > 1 or len(unknown) > 1:
        return Try(spread(gap, width), left)
    odds = _odds(span, (*gap, gap.stop))
    if span.odds:
        return Try((_likeliest_cut(gap, [*gap], odds),), left)
    # Off the middle only so far that no history costs more than a plain binary search may.
    budget = max((span.count - 1).bit_length() - (len(seen) - 2), left)
    allowed = [p for p in gap if max(p - gap.start, gap.stop - p - 1).bit_length() < budget]
    if span.line_start in allowed:
        return Try((span.line_start,), left)  # it needs a look in any case
    return Try((_likeliest_cut(gap, allowed, odds),), left)


def _likeliest_cut(gap: range, allowed: list[int], odds: Sequence[float]) -> int:
    """Choose the cut that halves the odds. Blaming a likely one takes a probe on each side."""
    sums, likely = [*accumulate(odds)], {p for p, one in enumerate(odds, gap.start) if one > 1}
    beside = [p for p in allowed if p in likely or p + 1 in likely]
    return min(reversed(beside or allowed), key=lambda p: abs(2 * sums[p - gap.start] - sums[-1]))


def _seek_bad(span: Span, seen: Seen, width: int) -> Try | Conclusion:
    top = span.count - 1
    if top not in seen:
        ends_first = span.bad_given and span.good_given
        return Try((top,), max(span.count - 2, 0).bit_length() + 2 if ends_first else None)
    goods = where(seen, Mark.GOOD)
    if not goods:
        # [? ? ? ? ? x]: move inward, by steps that grow.
        unknown = gaps(seen, range(span.count))
        if not unknown or len(seen) >= PATIENCE:
            return Conclusion(Status.UNTESTABLE, None, range(int(span.good_given), span.count))
        stride = _stride_back(top, seen)
        return Try(spread(max(unknown, key=len), 1) if stride is None else (stride,))
    if not span.bad_given:
        untried = [p for p in _likeliest_first(span) if p not in seen]
        untried = untried[: max(span.most_tries - len(seen), 0)]
        return Try(tuple(untried[:width])) if untried else Conclusion(Status.NOT_REPRODUCED)
    if goods[-1] == top:
        return Conclusion(Status.NOT_REPRODUCED)
    # [G ? ? x ? x]: the bug may sit between the last good and the untestable end.
    if unknown := gaps(seen, range(goods[-1] + 1, top)):
        return Try(spread(unknown[0], width))
    return Conclusion(Status.UNTESTABLE, goods[-1], range(goods[-1] + 1, span.count))


def _likeliest_first(span: Span) -> list[int]:
    """Stride back. Then look for a bug that was soon fixed: first where a line begins."""
    top = span.count - 1
    strides = (max(top - 2**power, 0) for power in range(top.bit_length() + 1))
    starts = sorted(span.new_lines, reverse=True)
    return [*dict.fromkeys([*strides, *starts, *range(top, -1, -1)])]


def _seek_good(span: Span, seen: Seen, bads: list[int]) -> Try | Conclusion:
    oldest_bad = bads[0]
    if span.good_given:
        # [x ? ? ? B]: the end itself, then its neighbour.
        for position in range(min(2, oldest_bad)):
            if position not in seen:
                return Try((position,), (oldest_bad - 1).bit_length() + 1)
    else:
        # Two untestable strides in a row: the script has most likely outrun the package's past.
        stride = _stride_back(bads[-1], seen)
        if stride is not None and sum(p < oldest_bad for p in seen) < 2:
            return Try((stride,))
    unknown = gaps(seen, range(oldest_bad))
    if unknown and unknown[-1].stop == oldest_bad:
        return Try(spread(unknown[-1], 1))
    if unknown and sum(p < oldest_bad for p in seen) < PATIENCE:
        return Try(spread(max(unknown, key=len), 1))
    return Conclusion(Status.NO_GOOD, None, range(oldest_bad + 1))


def _stride_back(start: int, seen: Seen) -> int | None:
    """Find the first not yet probed of 1, 2, 4, 8... places before `start`, and then 0."""
    strides = (max(start - 2**power, 0) for power in range(start.bit_length() + 1))
    return next((position for position in strides if position not in seen), None)
