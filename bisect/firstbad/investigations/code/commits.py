"""The same search over commits: along one line of history, then into the merge that it ends at."""

import contextlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from firstbad.environments.source import history
from firstbad.environments.source.git import Repository
from firstbad.environments.source.history import folder_of
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.code.local_copy import without_local_copy
from firstbad.investigations.code.relevance import RUNS, odds_of
from firstbad.investigations.core.axis import Axis
from firstbad.investigations.core.boundary import BoundarySearch
from firstbad.investigations.core.placing import dated, transplanted
from firstbad.investigations.core.prober import MORE_TIME
from firstbad.investigations.core.session import Session
from firstbad.investigations.releases.bisection import Wanted, conclude, fix_alone
from firstbad.investigations.releases.fix import find_fix
from firstbad.investigations.suites.causes import for_each_cause
from firstbad.model.answers.bisection import Bisection, Commit, Fix, FixStatus, Status
from firstbad.model.basics.digests import digest
from firstbad.model.errors import BadInput
from firstbad.model.listener import Stage
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.trial import Instrument
from firstbad.search.boundary import Span
from firstbad.search.flaky import Goal
from firstbad.search.steps import Try

_WORTH_A_TRACE = 1.0
"""Seconds of one run."""
_WORTH_WEIGHING = range(16, 500)
"""Numbers of commits. Of more, some are first ruled out by halves."""


@dataclass
class Commits(Axis):
    """Commits, each built into a wheel, all in the lock of the first one that runs."""

    repository: Repository
    _held: Lock | None = None
    _first: threading.Lock = field(default_factory=threading.Lock)
    has_code = True

    def first_probe(self, session: Session, candidate: Candidate, role: Role) -> Probe:
        behind = int(self.repository.git("rev-list", "--count", candidate.version))
        candidate = replace(candidate, position=behind)
        try:
            candidate = self._built(candidate)
        except Unbuildable as failure:
            return session.prober.unbuildable(candidate, role, str(failure))
        with self._first:
            if self._held is None:
                probe = dated(session, candidate, role)
                self._held = probe.locked
                return probe
        return transplanted(session, candidate, self._held, role)

    def odds(self, good: int, bad: int) -> dict[int, float]:
        """Trace the bad one, where that costs less than it saves, and see who changed what ran."""
        probe = self.probe(bad)
        is_dear = probe.seconds >= _WORTH_A_TRACE and not probe.timed_out
        if not (is_dear and probe.locked and bad - good in _WORTH_WEIGHING):
            return {}
        session = self.session.unmeasured().with_more_time(MORE_TIME)
        trial = session.trial(probe.candidate, probe.locked, [Instrument.TRACE])
        run = session.prober.run(trial, Role.TRACE).evidence
        if not (run and run.executed):
            return {}
        hashes = [one.version for one in self.candidates[good : bad + 1]]
        found = odds_of(self.repository, hashes, run.executed, probe.version)
        session.notice(
            f"{found.count(RUNS)} of {len(found)} commits change a function that it runs."
        )
        return dict(enumerate(found, good + 1))

    def without_local_copy(self, commit: str) -> "Commits":
        candidate = Candidate(self.session.repro.required_package(), commit)
        if any(file.name.endswith(".py") for file in self.session.repro.files):
            with contextlib.suppress(Unbuildable):
                candidate = self._built(candidate)
        return replace(self, session=without_local_copy(self.session, candidate, "commit"))

    def _built(self, candidate: Candidate) -> Candidate:
        wheels = self.session.tools.wheels
        key = digest("commit", candidate.version, wheels.python)
        tell = partial(self.session.runner.listener.working, candidate, Role.SEARCH, Stage.BUILDING)
        inner = folder_of(self.repository, candidate.version, candidate.package)
        key = digest(key, inner) if inner else key
        build = partial(wheels.from_commit, self.repository, candidate.version, inner, tell)
        wheel = wheels.memos.unless_it_failed(key, build)
        if wheel.package != candidate.package:
            raise Unbuildable(f"this commit builds {wheel.package}, not {candidate.package}")
        return replace(
            wheel, version=candidate.version, date=candidate.date, position=candidate.position
        )


def bisect_commits(
    axis: Commits, good: str | None, bad: str, wanted: Wanted, goal: Goal
) -> Bisection:
    repository = axis.repository
    fix, is_alone = wanted is not Wanted.BUG, wanted is Wanted.FIX_ALONE
    path = (
        history.commits(repository, "-1", bad) if is_alone else history.line(repository, good, bad)
    )
    if len(path) < 2 and not is_alone:
        raise BadInput("bad must be a later commit than good. Swap them.")
    after = history.line(repository, bad, repository.commit("HEAD")) if fix else []
    later = after[1:] if after and after[0].hash == bad else []
    axis = axis.without_local_copy(bad)
    path, span = [*path, *later], Span(len(path), bool(good))
    search = BoundarySearch(_on(axis, path), span, goal)

    def described(search: BoundarySearch) -> Bisection:
        result = fix_alone(search) if is_alone else _along(search, path, fix)
        if result.fix:
            result = replace(result, fix=_inside_merges(search, path, result.fix))
        return _with_subjects(result, repository)

    result = for_each_cause(search, described)
    if after and after[0].hash != bad:
        message = "unknown: the bad end is not an ancestor of the repository's HEAD"
        status = Status.INCONCLUSIVE if is_alone else result.status
        result = replace(result, status=status, fix=Fix(FixStatus.UNKNOWN, message))
    return result


def _on(axis: Axis, path: Sequence[Commit]) -> Commits:
    assert isinstance(axis, Commits)
    package = axis.session.repro.required_package()
    return replace(axis, candidates=[Candidate(package, one.hash, one.date) for one in path])


def _inside_merges(search: BoundarySearch, path: Sequence[Commit], fix: Fix) -> Fix:
    """Follow a fix into the branch that brought it, if that branch began with the bug."""
    if not fix.probe:
        return fix
    at = [one.hash for one in path].index(fix.probe.version)
    for tip in (parent for parent in path[at].parents if parent != path[at - 1].hash):
        branch = history.line(_on(search.axis, ()).repository, path[at - 1].hash, tip)
        inner = BoundarySearch(axis := _on(search.axis, branch), Span(1), search.goal)
        if len(branch) < 2:
            continue
        axis.session.notice(f"Searching the branch merged from {tip[:12]}.")
        for position in (len(branch) - 1, 0):
            axis.take(Try((position,)), Role.FIX)
        has_the_bug = axis.probe(0).outcome is Outcome.FAIL
        if has_the_bug and axis.probe(len(branch) - 1).outcome is Outcome.PASS:
            found = find_fix(inner)
            if found.probe:
                found = _inside_merges(inner, branch, found)
                later = "".join(fix.message.partition("; but")[1:]) if fix.returned else ""
                return replace(found, message=found.message + later, returned=fix.returned)
    return replace(fix, commit=path[at])


def _with_subjects(result: Bisection, repository: Repository) -> Bisection:
    named = result.candidates[-200:]
    found = history.commits(repository, "--no-walk=unsorted", *named) if named else []
    if result.status is Status.FOUND:
        message = f"{found[0].hash[:12]} is the first bad commit: {found[0].subject}"
        result = replace(result, message=message)
    return replace(result, commits=tuple(found))


def _along(search: BoundarySearch, path: Sequence[Commit], fix: bool) -> Bisection:
    """Search one line of history, and then each branch that was merged where the bug came."""
    result, axis = conclude(search, fix), _on(search.axis, ())
    if not result.status.located or not result.last_good:
        return result
    on_path = {one.hash for one in path}
    blamed = [one for one in reversed(path) if one.hash in result.candidates]
    merged = [parent for one in blamed for parent in one.parents if parent not in on_path]
    doubtful = result.status is Status.RANGE
    for tip in merged:
        branch = history.line(axis.repository, result.last_good, tip)
        if len(branch) < 2:
            continue
        axis.session.notice(f"Searching the branch merged from {tip[:12]}.")
        inner = _along(
            BoundarySearch(_on(axis, branch), Span(len(branch)), search.goal), branch, False
        )
        if inner.status.located:
            return replace(inner, fix=result.fix)
        # A branch that passes at its tip is cleared: then the merge itself brought the bug.
        doubtful |= inner.status is not Status.NOT_REPRODUCED
    if not (doubtful and merged):
        return result
    between = history.commits(axis.repository, f"{result.last_good}..{result.candidates[-1]}")
    candidates = tuple(one.hash for one in reversed(between))
    message = f"The first bad commit is one of {len(candidates)}, merged ones included."
    return replace(result, status=Status.RANGE, candidates=candidates, message=message)
