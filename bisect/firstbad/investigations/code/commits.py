"""The same search over commits: along one line of history, then into the merge that it ends at."""

from collections.abc import Sequence
from dataclasses import replace

from firstbad.environments.source import history
from firstbad.environments.source.git import Repository
from firstbad.investigations.code.commit_axis import Commits
from firstbad.investigations.core.axis import Axis
from firstbad.investigations.core.boundary import BoundarySearch
from firstbad.investigations.releases.bisection import Wanted, conclude, fix_alone
from firstbad.investigations.releases.fix import find_fix
from firstbad.investigations.suites.causes import for_each_cause
from firstbad.model.answers.bisection import Bisection, Commit, Fix, FixStatus, Status
from firstbad.model.errors import BadInput
from firstbad.model.packages.candidate import Candidate
from firstbad.model.probe import Outcome, Role
from firstbad.search.boundary import Span
from firstbad.search.flaky import Goal
from firstbad.search.steps import Try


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
