"""Run a whole bisection over a track, and put its answer into words."""

from __future__ import annotations

from firstbad.bisection.boundary import BoundarySearch
from firstbad.bisection.fix import find_fix
from firstbad.bisection.result import Bisection, Fix, Swap
from firstbad.bisection.swap import swap_test
from firstbad.probe.model import Probe
from firstbad.search.boundary import boundaries
from firstbad.search.fix import FixStatus
from firstbad.search.steps import Answer, Status, Verdict, where


def conclude(search: BoundarySearch, fix: bool) -> Bisection:
    track, prober = search.track, search.track.prober
    answer = search.find()
    seen = track.seen(0, search.span.count)
    status, swap = answer.status, Swap()
    candidates = tuple(track.candidates[position].version for position in answer.candidates)
    good = None if answer.last_good is None else track.telling(answer.last_good)
    failing = [p for p in where(seen, Verdict.BAD) if p > (answer.last_good or -1)]
    bad = track.telling(failing[0]) if failing else None
    located = status.located
    if located and good:
        bad = track.telling(answer.candidates[-1])
        swap = swap_test(prober, good, bad, search.settle)
        if swap.companions_suffice:
            status, candidates = Status.COMPANION, ()
        if not search.flaky:
            _warn_of_other_boundaries(search)
    found_fix = None
    if fix:
        nothing = Fix(FixStatus.UNKNOWN, "not looked for, as no release is to blame")
        found_fix = find_fix(search) if located and status is not Status.COMPANION else nothing
    return Bisection(
        repro=prober.repro.name,
        package=track.candidates[0].package,
        status=status,
        message=_message(search, answer, status, good, bad),
        signature=str(prober.signature),
        learned=prober.signature.learned is not None,
        candidates=candidates,
        good=good,
        bad=bad,
        control=search.control,
        swap=swap,
        fix=found_fix,
        confidence=answer.confidence,
        releases=tuple(c.version for c in track.candidates[min(track.runs) : max(track.runs) + 1]),
        warnings=tuple(prober.workspace.warnings),
        probes=tuple(prober.probes),
    )


def _warn_of_other_boundaries(search: BoundarySearch) -> None:
    track = search.track
    pairs = boundaries(track.seen(0, search.span.count))
    if len(pairs) > 1:
        ends = (track.telling(position) for position in sorted({p for pair in pairs for p in pair}))
        history = ", ".join(f"{probe.version} {probe.outcome}" for probe in ends)
        track.prober.workspace.warn(
            f"This history has more than one boundary ({history}). The answer is the last one "
            "before the bad end; `firstbad sweep` shows them all."
        )


def _message(
    search: BoundarySearch, answer: Answer, status: Status, good: Probe | None, bad: Probe | None
) -> str:
    track, span = search.track, search.span
    package = track.candidates[0].package
    versions = [track.candidates[position].version for position in answer.candidates]
    end = track.candidates[span.count - 1].version
    if status is Status.FOUND:
        return f"{package} {versions[0]} is the first bad one."
    if status is Status.RANGE:
        return (
            f"The first bad {package} is one of {len(versions)}, from {versions[0]} to "
            f"{versions[-1]}. All but the last are untestable."
        )
    if status is Status.COMPANION and good and bad:
        return (
            f"{package} is not to blame: {bad.version} shows the bug, but so does {good.version} "
            "among the same companions. One of those is the cause."
        )
    if status is Status.CONTROL_FAILED:
        return (
            "The control fails the same way, so this failure is not the bug that the repro is for."
        )
    if status is Status.NOT_REPRODUCED:
        if not span.bad_given:
            return f"No {package} release that was tried shows the bug, so none is blamed."
        runs = len(track.runs.get(span.count - 1, ()))
        return f"The bad end, {package} {end}, passed {runs} times, so nothing is blamed."
    if status is Status.NO_GOOD and bad:
        return (
            f"No {package} passes: the repro fails back to {bad.version}, so nothing is blamed. "
            + ("The good end is not good, or the" if span.good_given else "The bug is old, or the")
            + " script itself has a mistake."
        )
    if status is Status.INCONCLUSIVE:
        return (
            f"The budget of {search.goal.max_runs} runs is spent, and {versions[-1]} is the first "
            f"bad one with a probability of only {answer.confidence:.0%}. Raise --max-runs."
        )
    cause = track.telling(span.count - 1)
    scope = f"after {good.version}, which passes," if good else "that was tried"
    first_line = (cause.error or str(cause.outcome)).splitlines()[0][:300]
    return (
        f"Every {package} {scope} is untestable, so nothing is blamed. "
        f"{end} is `{cause.outcome}`: {first_line}"
    )
