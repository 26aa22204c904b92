"""The same search over commits: along one line of history, then into the merge that it ends at."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from firstbad.bisection.boundary import BoundarySearch
from firstbad.bisection.conclude import conclude
from firstbad.bisection.result import Bisection, Fix
from firstbad.bisection.track import Track
from firstbad.digests import digest
from firstbad.environments.lock import Lock
from firstbad.environments.uv import Unbuildable
from firstbad.errors import BadInput
from firstbad.probe.memos import unless_it_failed
from firstbad.probe.model import Probe, Role
from firstbad.probe.prober import Prober
from firstbad.releases.model import Candidate
from firstbad.search.boundary import Span
from firstbad.search.fix import FixStatus
from firstbad.search.flaky import Goal
from firstbad.search.steps import Status
from firstbad.sources import history
from firstbad.sources.git import Repository
from firstbad.sources.history import Commit
from firstbad.sources.wheels import from_commit


class CommitSearch:
    def __init__(self, prober: Prober, repository: Repository, goal: Goal, flaky: bool) -> None:
        self._prober = prober
        self._repository = repository
        self._goal = goal
        self._flaky = flaky
        self._package = prober.repro.required_package()
        self._held: Lock | None = None
        self._first_probe = threading.Lock()

    def run(self, good: str | None, bad: str, fix: bool) -> Bisection:
        repository = self._repository
        path = history.line(repository, good, bad)
        if len(path) < 2:
            raise BadInput("bad must be a later commit than good. Swap them.")
        after = history.line(repository, bad, repository.commit("HEAD")) if fix else []
        later = after[1:] if after and after[0].hash == bad else []
        result = self._along(path, later, good is not None, fix)
        if after and after[0].hash != bad:
            message = "unknown: the bad end is not an ancestor of the repository's HEAD"
            result = replace(result, fix=Fix(FixStatus.UNKNOWN, message))
        found = (
            history.commits(repository, "--no-walk=unsorted", *result.candidates[-200:])
            if result.candidates
            else []
        )
        message = result.message
        if result.status is Status.FOUND:
            message = f"{found[0].hash[:12]} is the first bad commit: {found[0].subject}"
        return replace(
            result,
            message=message,
            commits=tuple(found),
            warnings=tuple(self._prober.workspace.warnings),
            probes=tuple(self._prober.probes),
        )

    def _along(
        self, path: Sequence[Commit], later: Sequence[Commit], good_given: bool, fix: bool
    ) -> Bisection:
        candidates = [Candidate(self._package, one.hash, one.date) for one in (*path, *later)]
        track = Track(self._prober, candidates, self._probe)
        search = BoundarySearch(track, Span(len(path), good_given), self._goal, self._flaky)
        result = conclude(search, fix)
        self._flaky = search.flaky
        if not result.status.located or not result.last_good:
            return result
        on_path = {one.hash for one in path}
        merged = [
            parent
            for one in reversed(path)
            if one.hash in result.candidates
            for parent in one.parents
            if parent not in on_path
        ]
        doubtful = result.status is Status.RANGE
        for tip in merged:
            branch = history.line(self._repository, result.last_good, tip)
            if len(branch) < 2:
                continue
            self._prober.workspace.listener.notice(f"Searching the branch merged from {tip[:12]}.")
            inner = self._along(branch, (), True, False)
            if inner.status.located:
                return replace(inner, fix=result.fix)
            # A branch that passes at its tip is cleared: then the merge itself brought the bug.
            doubtful |= inner.status is not Status.NOT_REPRODUCED
        return self._widened(result) if doubtful and merged else result

    def _widened(self, result: Bisection) -> Bisection:
        """What was merged could not be cleared, so each of its commits may be the first bad one."""
        between = history.commits(self._repository, f"{result.last_good}..{result.candidates[-1]}")
        candidates = tuple(one.hash for one in reversed(between))
        message = f"The first bad commit is one of {len(candidates)}, merged ones included."
        return replace(result, status=Status.RANGE, candidates=candidates, message=message)

    def _probe(self, candidate: Candidate, role: Role) -> Probe:
        """The first commit that runs, as a rule the bad end, sets the lock for all the others."""
        try:
            candidate = self._built(candidate)
        except Unbuildable as failure:
            return self._prober.unbuildable(candidate, role, str(failure))
        with self._first_probe:
            if self._held is None:
                probe = self._prober.probe(candidate, role)
                self._held = probe.locked
                return probe
        return self._prober.transplant(candidate, self._held, role)

    def _built(self, candidate: Candidate) -> Candidate:
        workspace = self._prober.workspace
        key = digest("commit", candidate.version, repr(workspace.pythons.fixed))
        building = partial(workspace.listener.working, candidate, Role.SEARCH, "building")
        build = partial(from_commit, self._repository, candidate.version, workspace, "", building)
        wheel = unless_it_failed(workspace, key, build)
        if wheel.package != self._package:
            raise Unbuildable(f"this commit builds {wheel.package}, not {self._package}")
        return replace(wheel, version=candidate.version, date=candidate.date)
