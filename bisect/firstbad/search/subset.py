"""The smallest set of changes that turns good into bad."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from firstbad.search.boundary import Span, next_step
from firstbad.search.steps import Mark, Try

T = TypeVar("T")


def smallest_failing(changes: Sequence[T], test: Callable[[Sequence[T]], Mark]) -> list[T]:
    """Find the changes that are needed, given that none is good and all together are bad.

    Applied in order, the changes form a history, whose first bad one is needed. With that one
    kept, the same is asked of those before it, until what is kept fails alone. So each culprit
    costs about log2 k + 1 tests.
    """
    kept: list[T] = []
    rest = list(changes)
    alone, guessed = Mark.GOOD, False
    while rest and alone is not Mark.BAD:
        seen = {0: Mark.GOOD, len(rest): Mark.BAD}
        while isinstance(step := next_step(Span(len(rest) + 1), seen), Try):
            seen |= {count: test([*rest[:count], *kept]) for count in step.positions}
        # More than one where the mixtures in between are untestable.
        first, last = step.candidates[0] - 1, step.candidates[-1]
        guessed |= last - first > 1
        kept, rest = rest[first:last] + kept, rest[:first]
        alone = test(kept) if rest else Mark.BAD
    # Changes that are untestable apart can only be dropped together.
    for change in kept:
        if guessed and test([change]) is Mark.BAD:
            return [change]
    for change in list(kept):
        without = [other for other in kept if other != change]
        if without and test(without) is Mark.BAD:
            kept = without
    return kept
