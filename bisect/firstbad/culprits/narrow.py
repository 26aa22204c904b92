"""From all that changed to the packages that matter, and then to their releases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from firstbad.bisection.boundary import BoundarySearch
from firstbad.bisection.conclude import conclude
from firstbad.bisection.track import Track, verdict_of
from firstbad.culprits.mixtures import Mixtures
from firstbad.culprits.result import Culprit
from firstbad.environments.lock import Change, Lock
from firstbad.environments.uv import Unbuildable
from firstbad.errors import BadInput
from firstbad.probe.model import Probe, Role
from firstbad.probe.prober import Prober
from firstbad.releases.model import Candidate, eligible, find, line_start, new_lines
from firstbad.search.boundary import Span
from firstbad.search.flaky import Goal
from firstbad.search.steps import Status
from firstbad.search.subset import smallest_failing
from firstbad.signature import Outcome


def find_culprits(prober: Prober, mixtures: Mixtures) -> list[Culprit]:
    prober.workspace.listener.planned(None)
    needed = _smallest(mixtures, mixtures.changes)
    needed = _without_draggers(mixtures, needed)
    needed = list(dict.fromkeys(_leader(mixtures, change, needed) for change in needed))
    return [_examine(prober, mixtures, change, needed) for change in needed]


def _smallest(mixtures: Mixtures, changes: Sequence[Change]) -> list[Change]:
    return smallest_failing(changes, lambda made: verdict_of(mixtures.probe(made)))


def _without_draggers(mixtures: Mixtures, needed: list[Change]) -> list[Change]:
    """A change may fail only through what it drags along."""
    dragged = mixtures.moved(mixtures.lock(needed))
    for change in needed:
        rest = [one for one in dragged if one != change and not _moves(mixtures, one, change)]
        if set(rest) - set(needed) and _fails(mixtures, rest):
            fewer = _smallest(mixtures, rest)
            if len(mixtures.moved(mixtures.lock(fewer))) < len(dragged):
                return _without_draggers(mixtures, fewer)
    return needed


def _leader(mixtures: Mixtures, change: Change, needed: list[Change]) -> Change:
    """Of packages that can only move as one, the one that depends on the others."""
    dragged = mixtures.moved(mixtures.lock(needed))
    group = [
        change,
        *(one for one in dragged if one not in needed and _moves(mixtures, one, change)),
    ]
    others = [one for one in needed if one != change]
    if len(group) > 1:
        for leader in sorted(group, key=lambda one: -mixtures.reach(one, group)):
            if _fails(mixtures, [*others, leader]):
                return leader
    return change


def _moves(mixtures: Mixtures, one: Change, other: Change) -> bool:
    """Whether making one change forces the other."""
    try:
        return other in mixtures.moved(mixtures.lock([one]))
    except Unbuildable:
        return True


def _fails(mixtures: Mixtures, made: Sequence[Change]) -> bool:
    return mixtures.probe(made).outcome is Outcome.FAIL


def _examine(prober: Prober, mixtures: Mixtures, change: Change, needed: list[Change]) -> Culprit:
    without = mixtures.probe([other for other in needed if other != change])
    if not without.locked:
        message = f"{change} may be needed; without it, nothing can be built."
        return Culprit(change.package, None, None, Status.UNTESTABLE, message)
    moved = without.locked.changes_to(mixtures.lock(needed))
    along = tuple(other for other in moved if other.package != change.package)
    if releases := _releases_between(prober, change):
        return replace(_bisect(prober, releases, without.locked), along=along)
    if without.outcome is not Outcome.PASS:
        message = f"{change} may be needed; without it, the repro is untestable."
        return Culprit(change.package, None, None, Status.UNTESTABLE, message, along=along)
    message = f"{change} brings the bug."
    return Culprit(change.package, change.before, change.after, Status.FOUND, message, along=along)


def _releases_between(prober: Prober, change: Change) -> list[Candidate]:
    """From the good version to the bad one, also downwards. Empty if the index lacks either."""
    if not (change.before and change.after) or change.package == "python":
        return []
    workspace = prober.workspace
    try:
        releases = workspace.releases(change.package, change.before, change.after)
        good, bad = (find(releases, version, "") for version in (change.before, change.after))
    except BadInput:
        return []
    releases = eligible(releases, workspace.settings.pre, good, bad)
    low, high = sorted(map(releases.index, (good, bad)))
    downgrade = Version(bad.version) < Version(good.version)
    return releases[low : high + 1][:: -1 if downgrade else 1]


def _bisect(prober: Prober, releases: list[Candidate], held: Lock) -> Culprit:
    def among_the_rest(candidate: Candidate, role: Role) -> Probe:
        return prober.transplant(candidate, held, role)

    span = Span(len(releases), line_start=line_start(releases), new_lines=new_lines(releases))
    search = BoundarySearch(Track(prober, releases, among_the_rest), span, Goal(), flaky=False)
    result = conclude(search, fix=False)
    return Culprit(
        result.package,
        result.last_good,
        result.first_bad,
        result.status,
        result.message,
        result.candidates,
    )
