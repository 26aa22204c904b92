"""Find the fix, and check that it is the package's own."""

from __future__ import annotations

from firstbad.bisection.boundary import BoundarySearch
from firstbad.bisection.result import Fix
from firstbad.bisection.swap import swap_test
from firstbad.probe.model import Role
from firstbad.search.fix import FixStatus, next_fix_step
from firstbad.search.steps import Try
from firstbad.signature import Outcome


def find_fix(search: BoundarySearch) -> Fix:
    track = search.track
    start, stop = search.newest_bad(), len(track.candidates)
    needed = search.runs_for_a_pass()
    while True:
        step = next_fix_step(stop - start, track.seen(start, stop))
        if isinstance(step, Try):
            track.take(Try(tuple(start + p for p in step.positions), step.left), Role.FIX)
            continue
        if step.first_fixed is None:
            return _no_fix(search, step.status)
        position = start + step.first_fixed
        if len(track.runs[position]) >= needed:
            return _checked(search, position)
        track.run(position)


def _no_fix(search: BoundarySearch, status: FixStatus) -> Fix:
    track = search.track
    probes = [track.telling(position) for position in sorted(track.runs)]
    last = [probe for probe in probes if probe.outcome is Outcome.FAIL][-1]
    if status is FixStatus.NOT_FIXED:
        return Fix(status, f"not fixed: the newest, {last.version}, still shows the bug")
    return Fix(
        status,
        f"unknown: {last.version} still shows the bug, and no later one that was tried is testable",
    )


def _checked(search: BoundarySearch, position: int) -> Fix:
    track = search.track
    fixed = track.telling(position)
    earlier = [track.telling(p) for p in sorted(track.runs, reverse=True) if p < position]
    # Not with an untestable one in between, which may have the fix already.
    before = next(probe for probe in earlier if probe.outcome is Outcome.FAIL)
    swap = swap_test(track.prober, before, fixed, search.settle)
    if swap.companions_suffice:
        return Fix(
            FixStatus.UNKNOWN,
            f"unknown: {fixed.version} passes, but so does {before.version} among its companions, "
            f"so the fix is theirs ({', '.join(map(str, swap.companions))})",
            swap=swap,
        )
    message = fixed.version
    if before is not earlier[0]:
        message += f", the first to pass; those between it and {before.version} are untestable"
    if swap.confirmed is False:
        message += ", together with newer companions"
    return Fix(FixStatus.FOUND, message, fixed, swap)
