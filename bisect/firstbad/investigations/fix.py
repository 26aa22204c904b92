"""Find the fix, and check that it is the package's own."""

from firstbad.investigations.boundary import BoundarySearch
from firstbad.investigations.swap import swap_test
from firstbad.model.bisection import Fix, FixStatus
from firstbad.model.probe import Outcome, Role
from firstbad.search.fix import next_fix_step
from firstbad.search.steps import Try


def find_fix(search: BoundarySearch) -> Fix:
    axis = search.axis
    start, stop = search.newest_bad(), len(axis.candidates)
    needed = search.checks.passes
    while True:
        step = next_fix_step(stop - start, axis.marks(start, stop))
        if isinstance(step, Try):
            axis.take(Try(tuple(start + p for p in step.positions), step.left), Role.FIX)
            continue
        if step.first_fixed is None:
            return _no_fix(search, step.status)
        position = start + step.first_fixed
        if len(axis.runs(position)) >= needed:
            return _checked(search, position)
        axis.take(Try((position,)), Role.FIX)


def _no_fix(search: BoundarySearch, status: FixStatus) -> Fix:
    axis = search.axis
    probes = [axis.probe(position) for position in axis.probed]
    last = [probe for probe in probes if probe.outcome is Outcome.FAIL][-1]
    if status is FixStatus.NOT_FIXED:
        return Fix(status, f"not fixed: the newest, {last.version}, still shows the bug")
    return Fix(
        status,
        f"unknown: {last.version} still shows the bug, and no later one that was tried is testable",
    )


def _checked(search: BoundarySearch, position: int) -> Fix:
    axis = search.axis
    fixed = axis.probe(position)
    earlier = [axis.probe(p) for p in reversed(axis.probed) if p < position]
    # Not with an untestable one in between, which may have the fix already.
    before = next(probe for probe in earlier if probe.outcome is Outcome.FAIL)
    swap = swap_test(axis.planner, before, fixed, search.checks)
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
