"""`bisect`: the first bad release, and the first later one that passes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from firstbad.answers import keep_bisection
from firstbad.bisection.boundary import BoundarySearch
from firstbad.bisection.commits import CommitSearch
from firstbad.bisection.conclude import conclude
from firstbad.bisection.result import Bisection
from firstbad.bisection.track import Track
from firstbad.errors import BadInput
from firstbad.options import Options
from firstbad.probe.prober import Prober
from firstbad.releases.avoid import requirement_avoiding
from firstbad.releases.model import Candidate, eligible, find, line_start, new_lines
from firstbad.repro.load import load_repro
from firstbad.search.boundary import Span
from firstbad.search.flaky import DEFAULT_CONFIDENCE, DEFAULT_MAX_RUNS, Goal
from firstbad.search.steps import Status
from firstbad.sources.git import Repository
from firstbad.sources.history import resolve_end
from firstbad.suspects.find import find_suspects
from firstbad.workspace import open_workspace


def bisect(
    repro: str | Path | None = None,
    *,
    fix: bool = False,
    flaky: bool = False,
    confidence: float = DEFAULT_CONFIDENCE,
    max_runs: int = DEFAULT_MAX_RUNS,
    suspects: bool = False,
    repo: str | Path | None = None,
    **options: Unpack[Options],
) -> Bisection:
    """Find the first bad release, or with `repo` the first bad commit.

    `fix` also finds the first later one that passes, and `suspects` the changed functions most
    likely at fault. `confidence` and `max_runs` steer the Bayesian search, which `flaky` starts
    with and an ordinary search switches to when one environment gives both outcomes.
    """
    script = load_repro(repro, options)
    goal = _goal(confidence, max_runs)
    script.required_package()
    with open_workspace(options) as workspace:
        prober = Prober(script, workspace, learn=True)
        if repo:
            repository = Repository(str(repo), workspace.settings.cache, workspace.children)
            repo = repository.name
            good, bad = _commit_ends(prober, repository, options.get("good"), options.get("bad"))
            result = CommitSearch(prober, repository, goal, flaky).run(good, bad, fix)
        else:
            result = _over_releases(prober, goal, flaky, fix)
        if suspects and result.candidates and result.good and result.bad:
            result = replace(
                result,
                suspects=find_suspects(prober, result.good, result.bad),
                warnings=tuple(workspace.warnings),
                probes=tuple(prober.probes),
            )
        keep_bisection(workspace, prober.repro, result, str(repo) if repo else None)
        return result


def _over_releases(prober: Prober, goal: Goal, flaky: bool, fix: bool) -> Bisection:
    script, workspace = prober.repro, prober.workspace
    package = script.required_package()
    releases = workspace.releases(package, script.good, script.bad, similar=script.packages)
    good = find(releases, script.good, "good") if script.good else None
    bad = find(releases, script.bad, "bad") if script.bad else None
    releases = eligible(releases, workspace.settings.pre, good, bad)
    candidates, span = _span(releases, good, bad)
    prober.requests.settle_python([end for end in (good, candidates[span.count - 1]) if end])
    track = Track(prober, candidates, prober.probe, prober.prepare)
    result = conclude(BoundarySearch(track, span, goal, flaky), fix)
    return replace(result, requirement=_requirement(releases, result))


def _commit_ends(
    prober: Prober, repository: Repository, good: str | None, bad: str | None
) -> tuple[str | None, str]:
    """The flags; else the boundary of the repro's latest answer over releases; else the header."""
    script = prober.repro
    answer = prober.workspace.store.latest_answer(script.name, script.origin, "bisect")
    asked = answer and (answer["script"]["script"], answer["package"])
    located = answer and Status(answer["status"]).located
    if answer and located and asked == (script.script, script.package) and not (good or bad):
        good, bad = answer["last_good"], answer["candidates"][-1]
        prober.workspace.listener.notice(f"Searching from {good} to {bad}, as last bisected.")
    good, bad, package = good or script.good, bad or script.bad, script.required_package()
    last = resolve_end(repository, bad or "HEAD", package, "bad")
    return resolve_end(repository, good, package, "good") if good else None, last


def _goal(confidence: float, max_runs: int) -> Goal:
    share = confidence / 100 if confidence >= 50 else confidence
    if not 0.5 <= share < 1:
        raise BadInput(
            f"--confidence must be from 0.5 to below 1, such as 0.95, not {confidence:g}."
        )
    if max_runs < 1:
        raise BadInput(f"--max-runs must be 1 or more, not {max_runs}.")
    return Goal(share, max_runs)


def _span(
    releases: Sequence[Candidate], good: Candidate | None, bad: Candidate | None
) -> tuple[Sequence[Candidate], Span]:
    """The releases from the good end on, of which the span covers those up to the bad end."""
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
    lines = line_start(searched), new_lines(searched)
    return releases[first:], Span(len(searched), bool(good), bool(bad), *lines)


def _requirement(releases: Sequence[Candidate], result: Bisection) -> str | None:
    if not result.status.located:
        return None
    versions = [release.version for release in releases]
    stop = versions.index(result.first_fixed) if result.first_fixed else None
    return requirement_avoiding(releases, versions[versions.index(result.candidates[0]) : stop])
