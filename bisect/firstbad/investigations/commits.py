"""The same search over commits: along one line of history, then into the merge that it ends at."""

import contextlib
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from firstbad.environments import history
from firstbad.environments.git import Repository
from firstbad.environments.uv import Unbuildable
from firstbad.environments.wheels import Wheels, modules_in
from firstbad.investigations.axis import Axis
from firstbad.investigations.bisection import conclude
from firstbad.investigations.boundary import BoundarySearch
from firstbad.model.bisection import Bisection, Commit, Fix, FixStatus, Status
from firstbad.model.candidate import Candidate
from firstbad.model.digests import digest
from firstbad.model.errors import BadInput
from firstbad.model.listener import Stage
from firstbad.model.lock import Lock
from firstbad.model.probe import Probe, Role
from firstbad.search.boundary import Span
from firstbad.search.flaky import Goal


@dataclass
class Commits(Axis):
    """Commits, each built into a wheel, all in the lock of the first one that runs."""

    repository: Repository
    wheels: Wheels
    _held: Lock | None = None
    _first: threading.Lock = field(default_factory=threading.Lock)

    def first_probe(self, candidate: Candidate, role: Role) -> Probe:
        planner = self.planner
        try:
            candidate = self._built(candidate)
        except Unbuildable as failure:
            return planner.ledger.unbuildable(planner.repro, candidate, role, str(failure))
        with self._first:
            if self._held is None:
                probe = planner.dated(candidate, role)
                self._held = probe.locked
                return probe
        return planner.transplanted(candidate, self._held, role)

    def without_local_copy(self, commit: str) -> "Commits":
        """Leave the package out of the command's folder, where it would hide every commit."""
        repro, package = self.planner.repro, self.planner.repro.required_package()
        if not any(file.name.endswith(".py") for file in repro.files):
            return self
        modules = [package.replace("-", "_")]
        with contextlib.suppress(Unbuildable):
            modules = modules_in(self._built(Candidate(package, commit))) or modules
        paths = "|".join(module.replace(".", "/") for module in modules)
        inside = re.compile(rf"(\./)?(src/)?({paths})(/|\.py$)")
        kept = tuple(file for file in repro.files if not inside.match(file.name))
        if len(kept) == len(repro.files):
            return self
        if named := next(filter(inside.match, repro.command), None):
            raise BadInput(
                f"--command names {named}, which is part of {package} and would hide each commit's "
                "own. Copy what it needs to another folder, and run firstbad there."
            )
        self.planner.ledger.warn(f"This folder's own {package} is left out: each commit's is used.")
        return replace(self, planner=replace(self.planner, repro=replace(repro, files=kept)))

    def _built(self, candidate: Candidate) -> Candidate:
        key = digest("commit", candidate.version, self.wheels.python)
        tell = partial(self.planner.ledger.listener.working, candidate, Role.SEARCH, Stage.BUILDING)
        build = partial(self.wheels.from_commit, self.repository, candidate.version, "", tell)
        wheel = self.wheels.memos.unless_it_failed(key, build)
        if wheel.package != candidate.package:
            raise Unbuildable(f"this commit builds {wheel.package}, not {candidate.package}")
        return replace(wheel, version=candidate.version, date=candidate.date)


def bisect_commits(axis: Commits, good: str | None, bad: str, fix: bool, goal: Goal) -> Bisection:
    repository = axis.repository
    path = history.line(repository, good, bad)
    if len(path) < 2:
        raise BadInput("bad must be a later commit than good. Swap them.")
    after = history.line(repository, bad, repository.commit("HEAD")) if fix else []
    later = after[1:] if after and after[0].hash == bad else []
    axis = axis.without_local_copy(bad)
    result = _along(axis, [*path, *later], Span(len(path), bool(good)), fix, goal)
    if after and after[0].hash != bad:
        message = "unknown: the bad end is not an ancestor of the repository's HEAD"
        result = replace(result, fix=Fix(FixStatus.UNKNOWN, message))
    named = result.candidates[-200:]
    found = history.commits(repository, "--no-walk=unsorted", *named) if named else []
    if result.status is Status.FOUND:
        message = f"{found[0].hash[:12]} is the first bad commit: {found[0].subject}"
        result = replace(result, message=message)
    return replace(result, commits=tuple(found))


def _along(axis: Commits, path: Sequence[Commit], span: Span, fix: bool, goal: Goal) -> Bisection:
    """Search one line of history, and then each branch that was merged where the bug came."""
    package = axis.planner.repro.required_package()
    axis = replace(axis, candidates=[Candidate(package, one.hash, one.date) for one in path])
    result = conclude(search := BoundarySearch(axis, span, goal), fix)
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
        axis.planner.ledger.listener.notice(f"Searching the branch merged from {tip[:12]}.")
        inner = _along(axis, branch, Span(len(branch)), False, search.goal)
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
