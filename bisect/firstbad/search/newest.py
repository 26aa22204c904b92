"""The search for the newest good candidate. Position 0 is good, and what is not good is bad."""

from dataclasses import replace

from firstbad.search.boundary import Span, next_step
from firstbad.search.fix import next_fix_step
from firstbad.search.steps import Mark, Seen, Try, where


def next_newest_step(span: Span, seen: Seen, spare: int) -> Try | int:
    """Choose a position to probe, or return the answer.

    It finds the boundary after the newest pass, and then a fix for that, until there is none.
    While fewer than `spare` have been probed, it also tries those that it would pass over.
    """
    good = max(where(seen, Mark.GOOD), default=0)
    if good >= span.count - 1:
        return good

    def since(start: int) -> dict[int, Mark]:
        return {p - start: Mark.BAD for p in seen if p > good}

    lines = frozenset(p - good for p in span.new_lines if p > good)
    after_good = replace(span, count=span.count - good, line_start=0, new_lines=lines)
    if isinstance(step := next_step(after_good, {0: Mark.GOOD} | since(good)), Try):
        return Try((good + step.positions[0],), step.left)
    if isinstance(fix := next_fix_step(span.count - good - 1, since(good + 1)), Try):
        return Try((good + 1 + fix.positions[0],))
    untried = [p for p in range(good + 1, span.count) if p not in seen]
    return Try((untried[-1],)) if untried and len(seen) < spare else good
