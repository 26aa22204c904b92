"""Run one repro on a candidate and on its baseline, and find whatever got worse."""

from collections.abc import Sequence
from dataclasses import replace

from firstbad.investigations.compare import both, compare, controlled
from firstbad.investigations.ledger import Ledger
from firstbad.investigations.measuring import measure_of, oracle_of, refer_to
from firstbad.investigations.planner import Planner, pinning
from firstbad.model.candidate import Candidate
from firstbad.model.evidence import Ending, RankEvidence
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.qualification import Change, Row
from firstbad.model.text import counted, one_line
from firstbad.oracles.fingerprint import Fingerprint, steady
from firstbad.oracles.oracle import Checks
from firstbad.oracles.resemblance import Likeness, likeness
from firstbad.oracles.signature import Signature, failures, is_echo


def qualify_on(planner: Planner, candidates: list[Candidate], baselines: list[Candidate]) -> Row:
    """Make a repro's row. The first of each side is under test; the rest come along with it."""
    ledger = planner.ledger
    new, old = _along_with(planner, candidates[1:]), _along_with(planner, baselines[1:])
    after = new.dated(candidates[0], Role.SEARCH)
    if after.locked:
        before = old.transplanted(baselines[0], after.locked, Role.SEARCH)
    else:
        before = old.dated(baselines[0], Role.SEARCH)
    if after.locked and Outcome.PASS not in (before.outcome, after.outcome):
        before, after = _from_its_own_day(old, new, before, after)
    if not (planner.repro.compare and before.outcome is after.outcome is Outcome.PASS):
        return _confirmed_row(planner, before, after)
    oracle = oracle_of(ledger, planner.repro)
    if not (before.evidence and oracle.reads(before.evidence)):
        reason = f"It has no {oracle.name}."
        return Row(planner.repro.name, replace(before, outcome=Outcome.SKIP, reason=reason), after)
    refer_to(ledger, planner.repro, before)
    row = _confirmed_row(planner, before, ledger.settled(after))
    return replace(row, measure=measure_of(ledger, oracle, ledger.sample(oracle, before, after)))


def _confirmed_row(planner: Planner, before: Probe, after: Probe) -> Row:
    ledger = planner.ledger
    row = _row(planner, controlled(ledger, before), controlled(ledger, after))
    if row.change not in (Change.REGRESSED, Change.BROKE, Change.FIXED):
        _warn_if_doubtful(planner, row)
        return replace(row, not_run=tuple(_lost_tests(row)))
    compared = compare(ledger, before, after, Checks(passes=2, failures=2))
    row = _row(planner, compared.before, compared.after)
    return replace(
        row, flaky=compared.flaky or row.change in (Change.UNCHANGED, Change.STILL_FAILING)
    )


def _from_its_own_day(
    old: Planner, new: Planner, before: Probe, after: Probe
) -> tuple[Probe, Probe]:
    """Upgrade as a user of the baseline would, in case what the candidate requires fails both."""
    then = replace(old, as_of=None)
    if not (lock := then.first_lock(before.candidate)):
        return before, after
    needed, had = new.needs(after.candidate, lock), lock.versions
    if all(had.get(name) == version for name, version in needed.items() if name != after.package):
        return before, after
    own = then.dated(before.candidate, Role.SWAP)
    if own.outcome is not Outcome.PASS or not own.locked:
        return before, after
    upgraded = new.transplanted(after.candidate, own.locked, Role.SWAP)
    return (before, after) if upgraded.outcome is Outcome.PASS else (own, upgraded)


def _row(planner: Planner, before: Probe, after: Probe) -> Row:
    """Look beyond the outcomes, for a failure that is in each run of the candidate alone."""
    row, ledger = Row(planner.repro.name, before, after), planner.ledger
    ran = (Outcome.PASS, Outcome.FAIL, Outcome.OTHER)
    if after.outcome not in ran or before.outcome not in ran:
        return row
    if before.outcome is Outcome.OTHER and after.outcome is not Outcome.OTHER:
        return row  # the baseline stopped short of where the candidate got
    known = [one for run in _failures(ledger, before) for one in run]
    signature = Signature(planner.repro.expect, planner.repro.expect_in)
    new = [
        [one for one in run if not any(_alike(signature, one, old) for old in known)]
        for run in _failures(ledger, after)
    ]
    if new and all(new):
        return replace(row, new_failure=new[0][0].error)
    if failing := [test for test, ending in _lost_tests(row).items() if ending is Ending.EXCEPTION]:
        return replace(
            row, new_failure=f"{counted(len(failing), 'more test')} failed: {failing[0]}"
        )
    return row


def _lost_tests(row: Row) -> dict[str, Ending | None]:
    """Say how each test ended that passes on the baseline alone. None if it is gone."""
    before, after = (p.evidence.cases if p.evidence else () for p in (row.baseline, row.candidate))
    now = {case.id: case.ending for case in after}
    passed = (case.id for case in before if case.ending is Ending.OK)
    return {test: now.get(test) for test in passed if now.get(test) is not Ending.OK}


def _failures(ledger: Ledger, probe: Probe) -> list[list[RankEvidence]]:
    runs = (run.evidence for run in ledger.runs(probe) if run.evidence)
    found = ([*failures(run), *run.unheeded] for run in runs)
    # A rank that was stopped or lost its peer had no failure of its own.
    return [[one for one in run if not (is_echo(one) or one.recovered)] or run for run in found]


def _alike(signature: Signature, one: RankEvidence, other: RankEvidence) -> bool:
    if signature.expect and signature.matches(one) and signature.matches(other):
        return replace(signature, like=(other,)).matches(one)
    return Fingerprint.of(one).matches(other) and likeness(one, other) is not Likeness.DIFFERENT


def _warn_if_doubtful(planner: Planner, row: Row) -> None:
    before, after = row.baseline.evidence, row.candidate.evidence
    if not (before and after):
        return
    known = {steady(failure.error) for failure in before.handled}
    if new := [failure for failure in after.handled if steady(failure.error) not in known]:
        said = one_line(new[0].error)
        planner.ledger.warn(f"{row.repro} goes on after a failure that is new: {said}")
    if row.change is Change.STILL_FAILING:
        found = planner.ledger.oracle(planner.repro).likeness(after, before)
        if found is not Likeness.SAME:
            sides = both(row.baseline, row.candidate)
            planner.ledger.warn(f"{row.repro} fails on both, but not quite alike. {sides}")


def _along_with(planner: Planner, along: Sequence[Candidate]) -> Planner:
    dependencies = planner.repro.dependencies
    for candidate in along:
        dependencies = pinning(dependencies, candidate)
    # A hold saves disk in a search of the past; it would hide what users of the candidate get.
    return replace(planner, repro=replace(planner.repro, dependencies=dependencies, hold=()))
