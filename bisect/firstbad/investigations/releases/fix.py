"""Find the fix, and check that it is the package's own and that it has lasted."""

from dataclasses import replace

from firstbad.investigations.core.boundary import BoundarySearch
from firstbad.investigations.core.swap import swap_test
from firstbad.model.answers.bisection import Fix, FixStatus
from firstbad.model.probe import Outcome, Role
from firstbad.search.boundary import Span, next_step
from firstbad.search.fix import next_fix_step
from firstbad.search.steps import Mark, Try, where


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
            fix = _checked(search, position)
            return _with_newest(search, fix, position) if fix.probe else fix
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
    swap = swap_test(axis.session, before, fixed, search.checks)
    if swap.companions_suffice:
        return Fix(
            FixStatus.UNKNOWN,
            f"unknown: {fixed.version} passes, but so does {before.version} among its companions, "
            f"so the fix is theirs ({', '.join(map(str, swap.companions))})",
            swap=swap,
        )
    if swap.unproven:
        message = f"unknown: {fixed.version} passes only among newer companions, and "
        message += f"{before.version} cannot run among those"
        return Fix(FixStatus.UNKNOWN, message, swap=swap)
    message = fixed.version
    if before is not earlier[0]:
        message += f", the first to pass; those between it and {before.version} are untestable"
    if swap.confirmed is False:
        message += ", together with newer companions"
    return Fix(FixStatus.FOUND, message, fixed, swap)


def _with_newest(search: BoundarySearch, fix: Fix, start: int) -> Fix:
    """Run the newest release too, and if a later one has the bug again, find where it came back."""
    axis = search.axis
    stop = len(axis.candidates)
    if stop - 1 not in axis.probed:
        axis.take(Try((stop - 1,)), Role.FIX)
    axis.session.prober.confirm((axis.probe(stop - 1), search.checks))
    if not (failing := where(axis.marks(start, stop), Mark.BAD)):
        return fix
    span = Span(failing[-1] + 1)
    while isinstance(step := next_step(span, axis.marks(start, start + span.count)), Try):
        positions = tuple(start + position for position in step.positions)
        axis.take(Try(positions, step.left), Role.FIX)
        axis.session.prober.confirm(*((axis.probe(p), search.checks) for p in positions))
    again = [axis.candidates[start + position] for position in step.candidates]
    fixed, first, last = axis.candidates[start], again[0], again[-1]
    if last.date and fixed.date and last.date < fixed.date:
        news = f"{last.version}, which was published before that fix, has the bug too"
    elif first is last:
        news = f"the bug came back in {last.version}"
    else:
        news = f"the bug came back in one of {first.version} to {last.version}"
    axis.session.warn(f"{fixed.package} {fixed.version} passes, but {news}.")
    returned = tuple(one.version for one in again)
    return replace(fix, message=f"{fix.message}; but {news}", returned=returned)
