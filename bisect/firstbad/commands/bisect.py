"""`bisect`: the first bad release, and the first later one that passes."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from packaging.version import Version

from firstbad.commands.inputs.keywords import checked
from firstbad.commands.inputs.load import load_repro
from firstbad.commands.options import BisectOptions
from firstbad.commands.parts.confirming import confirmation
from firstbad.commands.parts.hints import Typed
from firstbad.commands.parts.keeping import keep_bisection, last_boundary
from firstbad.commands.parts.needs import with_what_it_needs
from firstbad.commands.parts.wiring import Parts, wired
from firstbad.commands.parts.written import patch_file, without_written, write_patch
from firstbad.environments.listing.versions import eligible, find
from firstbad.environments.source.git import Repository
from firstbad.environments.source.history import resolve_end
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.code.commit_axis import Commits
from firstbad.investigations.code.commits import bisect_commits
from firstbad.investigations.core.axis import DatedReleases, span_of
from firstbad.investigations.core.boundary import BoundarySearch
from firstbad.investigations.core.needs import is_of_the_set_up
from firstbad.investigations.core.placing import dated
from firstbad.investigations.core.session import Session
from firstbad.investigations.core.setups import in_a_fitting_setup
from firstbad.investigations.measures.differences import differences
from firstbad.investigations.releases.advice import advise, warn_of_newest
from firstbad.investigations.releases.bisection import Wanted, conclude, fix_alone, unless_too_new
from firstbad.investigations.suites.causes import for_each_cause
from firstbad.model.answers.bisection import Bisection, Status
from firstbad.model.errors import BadInput, MachineFault
from firstbad.model.measure import Measure
from firstbad.model.options import kinds
from firstbad.model.packages.candidate import Candidate
from firstbad.model.probe import Outcome, Role
from firstbad.model.repro import Repro
from firstbad.search.boundary import Span
from firstbad.search.flaky import DEFAULT_CONFIDENCE, DEFAULT_MAX_RUNS, Goal

_SECONDS_TO_COMPARE = 10


@checked
def bisect(
    repro: str | Path | None = None,
    *,
    fix: bool = False,
    fix_only: bool = False,
    flaky: bool = False,
    confidence: float = DEFAULT_CONFIDENCE,
    max_runs: int = DEFAULT_MAX_RUNS,
    suspects: bool = False,
    patch: str | Path | None = None,
    budget: float | str | None = None,
    repo: str | Path | None = None,
    **options: Unpack[BisectOptions],
) -> Bisection:
    """Find the first bad release, or with `repo` the first bad commit.

    `fix` also finds the first later one that passes, and `fix_only` nothing else. `suspects`
    ranks the changed functions most likely at fault. `patch` is a file for the diff that cures
    the first bad release, which is searched for within `budget`.
    `confidence` and `max_runs` steer the Bayesian search, which `flaky` starts
    with and an ordinary search switches to when one environment gives both outcomes.
    """
    out = patch_file(patch)
    script = without_written(load_repro(repro, options), [out])
    typed = Typed(script, repro, options)
    goal = Goal(_share(confidence), max_runs, flaky=flaky)
    script.required_package()
    wanted = Wanted.FIX_ALONE if fix_only else Wanted.BOTH if fix else Wanted.BUG
    if fix_only and (script.compare or not script.bad):
        raise BadInput("--fix-only needs --bad, where the bug is, and does not go with --compare.")
    if script.compare and not (script.good or repo):
        raise BadInput("--compare needs --good: the release that the others are compared with.")
    with wired("bisect", options, learn=True) as parts:
        parts.written += filter(None, [out])
        session, url = parts.session(script), None
        if repo:
            repository = Repository(str(repo), parts.settings.cache, parts.children)
            url = repository.name
            ends = _commit_ends(script, repository, parts, options.get("good"), options.get("bad"))

            if script.compare and not ends[0]:
                raise BadInput(
                    "--compare needs --good: the commit that the others are compared with."
                )

            def over_commits(session: Session) -> Bisection:
                axis = Commits(session, (), repository)
                return bisect_commits(axis, *ends, wanted, goal)

        work = over_commits if repo else functools.partial(over_releases, goal=goal, fix=wanted)
        session, result, missing = with_what_it_needs(
            parts, session, lambda session: in_a_fitting_setup(session, work, _is_an_answer)
        )
        if not result.status.saw_a_change:
            parts.tools.record.raise_if_starved()
        all_pass = result.status is Status.NOT_REPRODUCED and result.signature and not result.causes
        if all_pass and not (session.oracle.compares or repo or fix_only):
            result = replace(result, differences=_between_ends(session, typed))
        if suspects or out:
            result = _with_the_code(session, result, bool(out), budget)
        write_patch(parts, out, result.patch)
        result = replace(result, **parts.record(script))
        keep_bisection(parts, session.repro, result, url)
        result = replace(result, confirm=None if repo else confirmation(parts, session.repro))
        return replace(result, hint=typed.after_bisect(result, max_runs, repo, missing))


def _with_the_code(
    session: Session, result: Bisection, proves: bool, budget: float | str | None
) -> Bisection:
    """Add the suspects, and if it `proves` them, the patch."""
    from firstbad.investigations.code.proof import find_patch
    from firstbad.investigations.code.suspects import KEPT, find_leads

    if not (result.candidates and result.good and result.bad):
        return result
    for cause in result.causes[:1]:  # a patch must not break the other tests
        session = session.following(cause.tests[0], () if proves else cause.tests)
    if proves:
        seconds = kinds.duration(budget) if budget else None
        suspects, patch = find_patch(session, result.good, result.bad, seconds)
        return replace(result, suspects=suspects, patch=patch)
    leads = find_leads(session, result.good, result.bad)
    return replace(result, suspects=leads.suspects[:KEPT] if leads else ())


def _is_an_answer(result: Bisection) -> bool:
    """A measure that stays the same is one: on other GPUs it would be another measure."""
    is_settled = result.measure or result.needs or is_of_the_set_up(result.bad)
    return result.status.saw_a_change or bool(is_settled)


def _between_ends(session: Session, typed: Typed) -> tuple[Measure, ...]:
    """Compare the good end, or else the oldest release that has passed, with the newest."""
    script = session.repro
    passed = [p for p in session.judge.probes() if p.outcome is Outcome.PASS]
    good, bad = (pick(passed, key=lambda probe: Version(probe.version)) for pick in (min, max))
    session = replace(session.measuring(), ends=[good.candidate, bad.candidate])
    if not script.good and good.version == bad.version:
        return ()
    session.notice("Nothing fails, so the two ends are compared.")
    try:
        if script.good:
            release = find(session.tools.releases.of(bad.package, script.good), script.good, "good")
            good = dated(replace(session, ends=[release, bad.candidate]), release, Role.MEASURE)
        else:
            good = session.rerun(good, Role.MEASURE)
        bad = session.rerun(bad, Role.MEASURE)
        if not (good.outcome is bad.outcome is Outcome.PASS):
            return ()
        found = differences(session, good, bad, _SECONDS_TO_COMPARE)
    except (MachineFault, Unbuildable) as error:  # the answer stands without this
        session.warn(f"The two ends could not be compared: {error}")
        return ()
    for doubt in found.doubts:
        session.warn(doubt)
    changed = (*found.worse, *found.better)
    return tuple(typed.with_command(one, good.version, bad.version) for one in changed)


def over_releases(session: Session, goal: Goal, fix: Wanted) -> Bisection:
    script, package = session.repro, session.repro.required_package()
    releases = session.tools.releases.of(package, script.good, script.bad, similar=script.packages)
    pre = session.runner.settings.pre
    good = find(releases, script.good, "good", pre) if script.good else None
    bad = find(releases, script.bad, "bad", pre) if script.bad else None
    releases = eligible(releases, pre, good, bad)
    candidates, span = _span(releases, good, bad)
    span = replace(span, most_tries=max(goal.max_runs // 4, 1))
    ends = [end for end in (good, candidates[span.count - 1]) if end]
    axis = DatedReleases(replace(session, ends=ends), candidates)
    if fix is Wanted.FIX_ALONE:
        later = replace(axis, candidates=candidates[span.count - 1 :])
        return for_each_cause(BoundarySearch(later, Span(1), goal), fix_alone)
    advised = functools.partial(_with_advice, releases=releases, fix=fix is Wanted.BOTH)
    return for_each_cause(BoundarySearch(axis, span, goal), advised)


def _with_advice(search: BoundarySearch, releases: Sequence[Candidate], fix: bool) -> Bisection:
    result, axis = conclude(search, fix), search.axis
    if result.status is Status.NO_GOOD:
        return unless_too_new(search, result)
    # Where what it requires brings the bug, to pin the package would cure nothing.
    # And where an earlier step came first, the last good release is not clear of the change.
    is_first = not result.shares or result.shares[0].last_good == result.last_good
    if not result.status.located or result.swap.requirements_suffice or not is_first:
        return result
    if result.first_fixed:
        warn_of_newest(axis.session, releases)
    return replace(result, requirement=advise(axis.session, releases, search.checks))


def _commit_ends(
    script: Repro, repository: Repository, parts: Parts, good: str | None, bad: str | None
) -> tuple[str | None, str]:
    """Take the flags; else the boundary of the latest answer over releases; else the header."""
    if not (good or bad) and (boundary := last_boundary(parts, script)):
        good, bad = boundary
        parts.listener.notice(f"Searching from {good} to {bad}, as last bisected.")
    good, bad, package = good or script.good, bad or script.bad, script.required_package()
    last = resolve_end(repository, bad or "HEAD", package, "bad")
    return resolve_end(repository, good, package, "good") if good else None, last


def _share(confidence: float) -> float:
    share = confidence / 100 if confidence >= 50 else confidence
    if not 0.5 <= share < 1:
        raise BadInput(f"--confidence must be from 0.5 to below 1, like 0.95, not {confidence:g}.")
    return share


def _span(
    releases: Sequence[Candidate], good: Candidate | None, bad: Candidate | None
) -> tuple[Sequence[Candidate], Span]:
    """Return the releases from the good end on, and the span of those up to the bad end."""
    first = releases.index(good) if good else 0
    last = releases.index(bad) if bad else len(releases) - 1
    if good and first >= last:
        if not bad:
            raise BadInput(f"good is {good.version}, the newest release: none can be bad after it.")
        advice = "Swap them; --fix finds the release that mended a bug." if first > last else ""
        raise BadInput(
            f"good ({good.version}) must come before bad ({bad.version}). {advice}".strip()
        )
    searched = releases[first : last + 1]
    return releases[first:], span_of(searched, bool(good), bool(bad))
