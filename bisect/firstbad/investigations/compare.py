"""Believe a probe, or a change between two, only after the control and the repeats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from firstbad.investigations.ledger import Ledger
from firstbad.investigations.planner import Planner, pinning
from firstbad.model.candidate import Candidate
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.qualification import Change, Row
from firstbad.oracles.oracle import Checks


@dataclass(frozen=True)
class Comparison:
    before: Probe
    after: Probe
    flaky: bool
    """One side gave different outcomes in one environment."""


def compare(ledger: Ledger, before: Probe, after: Probe, checks: Checks) -> Comparison:
    """Repeat both sides as `checks` asks, the later one first, and return their outcomes."""
    sides = (after, before)
    for side in sides:
        ledger.confirm((side, checks))
    flaky = any(len({run.outcome for run in ledger.runs(side)}) > 1 for side in sides)
    return Comparison(ledger.current(before), ledger.current(after), flaky)


def controlled(ledger: Ledger, probe: Probe, passes: int = 1) -> Probe:
    """Run the control of a failure, up to `passes` times. If it fails too, the probe is `other`."""
    if ledger.current(probe).outcome is Outcome.FAIL:
        ledger.confirm((probe, Checks(passes, control=True)))
    control = ledger.control(probe)
    if control and control.outcome is Outcome.FAIL:
        ledger.warn(
            f"{probe.repro}: on {probe.package} {probe.version} the control fails the same way, "
            "so that failure is not this bug."
        )
    elif control and not control.outcome.testable:
        ledger.warn(f"The control could not be tested on {control.version}: {control.error}")
    return ledger.current(probe)


def qualify_on(planner: Planner, candidates: list[Candidate], baselines: list[Candidate]) -> Row:
    """Make a repro's row. The first of each side is under test; the rest come along with it."""
    ledger, name = planner.ledger, planner.repro.name
    new, old = _along_with(planner, candidates[1:]), _along_with(planner, baselines[1:])
    after = new.dated(candidates[0], Role.SEARCH)
    if after.locked:
        before = old.transplanted(baselines[0], after.locked, Role.SEARCH)
    else:
        before = old.dated(baselines[0], Role.SEARCH)
    row = Row(name, controlled(ledger, before), controlled(ledger, after))
    if row.change not in (Change.REGRESSED, Change.BROKE, Change.FIXED):
        return row
    compared = compare(ledger, before, after, Checks(passes=2, failures=2))
    return Row(name, compared.before, compared.after, compared.flaky)


def _along_with(planner: Planner, along: Sequence[Candidate]) -> Planner:
    dependencies = planner.repro.dependencies
    for candidate in along:
        dependencies = pinning(dependencies, candidate)
    # A hold saves disk in a search of the past; it would hide what users of the candidate get.
    return replace(planner, repro=replace(planner.repro, dependencies=dependencies, hold=()))
