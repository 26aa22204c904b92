"""Follow a bug back in time: the lowest version that has it may have got it last, by a backport."""

from collections.abc import Sequence

from packaging.version import Version

from firstbad.investigations.core.axis import by_lines, span_of
from firstbad.investigations.core.boundary import BoundarySearch
from firstbad.model.packages.candidate import Candidate
from firstbad.search.steps import Conclusion


def earliest(search: BoundarySearch, found: Conclusion) -> tuple[BoundarySearch, Conclusion]:
    """If a boundary touches a backport, search the main line too, and keep the older failure."""
    axis, span = search.axis, search.span
    if not (axis.has_backports and found.status.located):
        return search, found
    releases = axis.candidates[: search.newest_bad() + 1]
    late = _backports(releases) - {0 if span.good_given else -1}
    if late.isdisjoint(range(found.candidates[0] - 1, found.candidates[-1] + 1)):
        return search, found
    kept = [one for at, one in enumerate(axis.candidates[: span.count]) if at not in late]
    main_line = axis.over([*kept, *axis.candidates[span.count :]])
    own = span_of(kept, span.good_given, span.bad_given)
    main = BoundarySearch(main_line, by_lines(own) if span.odds else own, search.goal)
    first, guess = axis.candidates[found.candidates[-1]], main.narrow()
    if [kept[at] for at in guess.candidates] == [first] and guess.status.located:
        return search, found  # which has been checked already
    again = main.find()
    if again.status.located:
        origin = kept[again.candidates[-1]]
        if origin.date and first.date and origin.date < first.date:
            axis.session.warn(
                f"{first.package} {first.version} has the bug too, but {origin.version} had it "
                f"earlier: they were published on {first.date:%Y-%m-%d} and {origin.date:%Y-%m-%d}."
            )
            return main, again
        if origin == first and again.candidates[0] < again.candidates[-1]:
            return main, again  # the backport's pass says nothing of those that came before it
    return search, found


def _backports(releases: Sequence[Candidate]) -> set[int]:
    """Find each release that was published after one with a higher version."""
    if Version(releases[0].version) > Version(releases[-1].version):
        return set()  # the search runs backwards, over a downgrade
    late, soonest = set(), None
    for at in reversed(range(len(releases))):
        if date := releases[at].date:
            if soonest and date > soonest:
                late.add(at)
            soonest = min(date, soonest or date)
    return late
