"""From a change that matters to the release, or the Python, that brings the bug."""

from dataclasses import replace

from firstbad.investigations.core import emulation
from firstbad.investigations.core.axis import TransplantedReleases, by_lines, span_of
from firstbad.investigations.core.boundary import BoundarySearch
from firstbad.investigations.core.compare import compare
from firstbad.investigations.core.session import Session
from firstbad.investigations.mixtures.mixing import Changes, Mixtures, free_to_move
from firstbad.investigations.releases.bisection import conclude
from firstbad.model.answers.bisection import Status, Swap
from firstbad.model.answers.culprits import Boundary, Culprit
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock, PackageChange
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles.measures.base import Measured
from firstbad.oracles.oracle import Checks
from firstbad.search.flaky import Goal

Examined = tuple[Culprit, Boundary, Swap]

_FOR_AN_ADDITION = Checks(passes=4, failures=2)
_AT_A_BOUNDARY = Checks(passes=3, failures=2)


def examine(mixtures: Mixtures, change: PackageChange, needed: Changes) -> Examined:
    """Find the release of a changed package that brings the bug, with the other needed ones."""
    others = [other for other in needed if other != change]
    without = mixtures.probe(others)
    if not without.locked:
        message = f"{change} may be needed; without it, nothing can be built."
        return Culprit(change.package, None, None, Status.UNTESTABLE, message), (None, None), Swap()
    moved = without.locked.changes_to(mixtures.lock(needed))
    along = tuple(other for other in moved if other.package != change.package)
    if releases := _releases_between(mixtures.session, change):
        kept = (name for name in without.locked.versions if name not in mixtures.followers)
        session = free_to_move(mixtures.session, (name for name in kept if name != change.package))
        culprit, boundary, swap = _bisect(session, releases, without.locked)
        return replace(culprit, along=along), boundary, swap
    before, after = without, mixtures.probe(needed)
    if change.package == "python":
        before, after = _nearest_pythons(mixtures, others, before, after)
    session = mixtures.session
    before = compare(session, before, after, _FOR_AN_ADDITION).before
    if before.outcome is not Outcome.PASS:
        message = f"{change} may be needed; without it, the repro is `{before.outcome}`."
        culprit = Culprit(change.package, None, None, Status.UNTESTABLE, message, along=along)
        return culprit, (None, None), Swap()
    if doubt := emulation.doubt(session, before, after):
        message = f"The change shows with {change}, which is not blamed. {doubt}"
        culprit = Culprit(change.package, None, None, Status.INCONCLUSIVE, message, along=along)
        return culprit, (None, None), Swap()
    if change.package == "python":
        change = PackageChange("python", before.python, after.python)
    message = f"{change} brings the bug."
    culprit = Culprit(change.package, change.before, change.after, Status.FOUND, message)
    swap = Swap(along, None if along else True, required=along)
    return replace(culprit, along=along), (before, after), swap


def examine_as_one(mixtures: Mixtures, needed: Changes) -> Examined | None:
    """Name the user's package for changes of which each runs only beside all the others.

    `bisect` says the same of a release that runs only among the packages of its own day.
    """
    session = mixtures.session
    change = next((one for one in needed if one.package == session.repro.package), None)
    releases = _releases_between(session, change) if change and needed[1:] else []
    parts = (mixtures.probe([other for other in needed if other != one]) for one in needed)
    if not (change and releases and all(part.outcome is Outcome.OTHER for part in parts)):
        return None
    changed = mixtures.lock(needed)
    ends = zip((releases[0], releases[-1]), (mixtures.good, changed), strict=True)
    before, after = (session.in_lock(one, lock, Role.SEARCH, "mixture") for one, lock in ends)
    seen = compare(session, before, after, _AT_A_BOUNDARY)
    if seen.flaky or (seen.before.outcome, seen.after.outcome) != (Outcome.PASS, Outcome.FAIL):
        return None
    if emulation.doubt(session, before, after):
        return None
    moved = mixtures.good.changes_to(changed)
    along = tuple(one for one in moved if one.package != change.package)
    others = " and ".join(str(one) for one in needed if one != change)
    versions = tuple(one.version for one in releases[1:])
    culprit = Culprit(change.package, change.before, None, Status.RANGE, "", versions, along)
    message = f"The first bad {change.package} is one of {versions[0]} to {versions[-1]}."
    if len(versions) == 1:
        culprit = replace(culprit, first_bad=change.after, status=Status.FOUND)
        message = f"{change.package} {change.after} is the first bad one."
    message += f" It runs only together with {others}, so the cause may also lie there."
    return replace(culprit, message=message), (before, after), Swap(along, None, required=along)


def _nearest_pythons(
    mixtures: Mixtures, others: Changes, before: Probe, after: Probe
) -> tuple[Probe, Probe]:
    """Narrow a change of Python down, by those in between that are installed."""
    good, bad = mixtures.good.python.minor, mixtures.bad.python.minor
    for python in mixtures.session.resolver.pythons.choices("", [], good, fetch=False):
        if min(good, bad) < python.minor < max(good, bad):
            probe = mixtures.probe(others, python)
            if probe.outcome is Outcome.FAIL:
                return before, probe
            before = probe if probe.outcome is Outcome.PASS else before
    return before, after


def _releases_between(session: Session, change: PackageChange) -> list[Candidate]:
    """List them from the good version to the bad one. Empty if the index lacks either."""
    if not (change.before and change.after) or change.package == "python":
        return []
    releases, (good, bad) = session.releases_with(change.package, change.before, change.after)
    return releases[good : bad + 1] if good <= bad else releases[bad : good + 1][::-1]


def _bisect(session: Session, releases: list[Candidate], held: Lock) -> Examined:
    axis = TransplantedReleases(session, releases, held)
    oracle, reference = session.oracle, session.judge.reference
    result = conclude(BoundarySearch(axis, by_lines(span_of(releases)), Goal()), fix=False)
    if reference and isinstance(oracle, Measured) and result.shares:
        session.prober.judge_by(oracle, reference)  # the search has narrowed it to one step
    ends = result.last_good, result.first_bad
    culprit = Culprit(result.package, *ends, result.status, result.message, result.candidates)
    return replace(culprit, errors=result.errors), (result.good, result.bad), result.swap
