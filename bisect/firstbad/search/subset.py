"""The smallest set of changes that turns good into bad."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from firstbad.search.boundary import Span, next_step
from firstbad.search.steps import Mark, Try

T = TypeVar("T")
Test = Callable[[Sequence[T]], Mark]

_NEAR = 16


def smallest_failing(changes: Sequence[T], test: Test[T], ranked: bool = False) -> list[T]:
    """Find the changes that are needed, given that none is good and all together are bad.

    Applied in order, the changes form a history, whose first bad one is needed. With that one
    kept, the same is asked of those before it, until what is kept fails alone. So each culprit
    costs about log2 k + 1 tests.

    If they are `ranked`, the likeliest first, a culprit in place p costs about 2 log2 p instead.
    All together then need not be bad, and if no set that is tried is, the answer is empty.
    """
    kept: list[T] = []
    rest = _bad_start(changes, test) if ranked else list(changes)
    alone, guessed = Mark.GOOD, False
    while rest and alone is not Mark.BAD:
        seen = {0: Mark.GOOD}
        for count in _strides(len(rest)) if ranked else [len(rest)]:
            seen[count] = Mark.BAD if count == len(rest) else test([*rest[:count], *kept])
            if seen[count] is Mark.BAD:
                break
        while isinstance(step := next_step(Span(max(seen) + 1), _taken(seen, ranked)), Try):
            seen |= {count: test([*rest[:count], *kept]) for count in step.positions}
        # More than one where the mixtures in between are untestable.
        first, last = step.candidates[0] - 1, step.candidates[-1]
        guessed |= last - first > 1 or seen[first] is Mark.UNTESTABLE
        kept, rest = rest[first:last] + kept, rest[:first]
        alone = test(kept) if rest else Mark.BAD
    # Changes that are untestable apart can only be dropped together.
    for change in kept:
        if guessed and test([change]) is Mark.BAD:
            return [change]
    return without_needless(kept, test)


def without_needless(changes: Sequence[T], test: Test[T]) -> list[T]:
    """Drop one change after another from a bad set, until it is not bad without any one."""
    kept = list(changes)
    for change in changes:
        without = [other for other in kept if other != change]
        if without and test(without) is Mark.BAD:
            kept = without
    return kept if len(kept) == len(changes) else without_needless(kept, test)


def _strides(count: int) -> list[int]:
    return [*(2**power for power in range((count - 1).bit_length())), count] if count else []


def _bad_start(changes: Sequence[T], test: Test[T]) -> list[T]:
    """Test the first 1, 2, 4... until those are bad.

    A change that makes them untestable may have its partner among the next few. If it has not,
    it is better left out than made up for by hundreds of others.
    """
    has_gone_round = False
    for count in _strides(len(changes)):
        if (mark := test(changes[:count])) is Mark.BAD:
            return list(changes[:count])
        if mark is Mark.UNTESTABLE and count >= min(_NEAR, len(changes)) and not has_gone_round:
            if sound := _up_to_bad(changes, test):
                return sound
            has_gone_round = True
    return []


def _up_to_bad(changes: Sequence[T], test: Test[T]) -> list[T]:
    """Add changes in turn, but for those that make it untestable, until it is bad. Or else none."""
    sound: list[T] = []
    size = 1
    while changes:
        more = [*sound, *changes[:size]]
        if (mark := test(more)) is Mark.BAD:
            return more
        if mark is Mark.GOOD:
            sound, changes, size = more, changes[size:], 2 * size
        elif size > 1:
            size //= 2
        else:
            changes = changes[1:]
    return []


def _taken(seen: dict[int, Mark], ranked: bool) -> dict[int, Mark]:
    """A ranked list is too long to try all that is untestable, so the search passes over it."""
    passed_over = {count: Mark.GOOD for count in seen if seen[count] is Mark.UNTESTABLE}
    return seen | passed_over if ranked else seen
