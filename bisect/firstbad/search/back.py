"""The search for any good candidate before a bad one, in few tries."""

from collections.abc import Collection

from firstbad.search.steps import Mark, Seen, gaps, where

_GROWTH = 3
_MOST_TRIES, _MOST_UNTESTABLE = 9, 3


def next_back(count: int, stops: Collection[int], seen: Seen) -> int | None:
    """Choose a position before the last, which is bad. None once one is good, or none is likely.

    `stops` are the positions to prefer, such as the last release of each line.
    """
    seen = {**seen, count - 1: Mark.BAD}
    if where(seen, Mark.GOOD) or len(seen) > _MOST_TRIES:
        return None
    oldest_bad = where(seen, Mark.BAD)[0]
    untestable = [position for position in seen if position < oldest_bad]
    # [x ? ? x ? ? B]: what is good lies between what is too old and what has the bug.
    between = gaps(seen, range(min(untestable, default=oldest_bad), oldest_bad))
    nearest = [p for gap in between if gap.stop == oldest_bad for p in gap]
    below = [p for p in strides(stops) if p < oldest_bad]
    untried = [p for p in below if p not in seen]
    choices = [
        [p for p in nearest if p in stops],
        untried[:1] if len(below) - len(untried) < 2 else [],  # after two, all is too old
    ]
    if len(untestable) < _MOST_UNTESTABLE:
        widest = max(([p for p in gap if p in stops] for gap in between), key=len, default=[])
        choices += [widest, nearest]
    if some := next(filter(None, choices), None):
        return some[len(some) // 2]
    # [B ? ? ? B]: an old bug may have been fixed, and have just come back.
    return count - 2 if count > 1 and count - 2 not in seen else None


def strides(stops: Collection[int]) -> list[int]:
    """Take the 1st, 3rd, 9th... of the stops, counted from the end, and then position 0."""
    ends = sorted(stops, reverse=True)
    places = (_GROWTH**power - 1 for power in range(len(ends).bit_length()))
    return [*dict.fromkeys([*(ends[place] for place in places if place < len(ends)), 0])]
