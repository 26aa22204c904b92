"""Run one repro on a candidate and on its baseline, and find whatever got worse."""

from collections.abc import Sequence
from dataclasses import replace

from firstbad.investigations.core import emulation
from firstbad.investigations.core.compare import both, compare, controlled
from firstbad.investigations.core.placing import dated, transplanted
from firstbad.investigations.core.planner import pinning
from firstbad.investigations.core.session import Session
from firstbad.investigations.measures.measuring import measure_of, measured, refer_to
from firstbad.investigations.suites.cases import with_tests
from firstbad.investigations.suites.untested import untested
from firstbad.model.answers.cases import CaseChange, CaseRow
from firstbad.model.answers.qualification import Change, Compared, Row
from firstbad.model.basics.text import one_line
from firstbad.model.errors import did_you_mean
from firstbad.model.evidence import Ending, RankEvidence
from firstbad.model.packages.candidate import Candidate
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles.choice import expected
from firstbad.oracles.emulation import Kind, Symptom, kind_of
from firstbad.oracles.fingerprint import Fingerprint, steady
from firstbad.oracles.measures.choice import measures_in
from firstbad.oracles.oracle import Checks
from firstbad.oracles.resemblance import Likeness, likeness
from firstbad.oracles.signature import Signature, failures, is_echo
from firstbad.oracles.stand_ins import against_blaming, against_clearing
from firstbad.oracles.tests import cause_of, failure_in, gap_in, is_a_suite, newly_failing


def qualify_on(
    session: Session, candidates: list[Candidate], baselines: list[Candidate], is_required: bool
) -> Row:
    """Make a repro's row. The first of each side is under test; the rest come along with it."""
    row = replace(_row_of(session, candidates, baselines), is_required=is_required)
    row = replace(row, stood_in=_stood_in(session, row, [one.package for one in candidates]))
    if row.change.disqualifies:
        row = _unless_emulated(session, row)
    if not row.change.disqualifies:
        row = replace(row, untested=untested(row, session.repro) or row.untested)
    if not session.oracle.compares:
        return row
    name = measured(session).name
    if not (row.measure or row.untested or row.change.disqualifies):
        error = row.candidate.error or row.baseline.error
        row = replace(row, untested=f"its {name} was not compared: {one_line(error, 300)}")
    change = row.change if row.measure else Change.UNTESTABLE
    return replace(row, compared=(Compared(name, change, row.measure),))


def _stood_in(session: Session, row: Row, packages: Sequence[str]) -> str | None:
    """Say why a row can neither clear nor blame the candidate, if a stand-in ran for it."""
    sides = before, after = row.baseline, row.candidate
    if not row.change.disqualifies:
        doubt = against_clearing(packages, sides)
        return after.error if doubt and after.outcome is Outcome.SKIP else doubt
    new = [one for run in _new_failures(session, before, after) for one in run]
    if before.evidence and after.evidence:
        tests = newly_failing(before.evidence, after.evidence)
        new += filter(None, (failure_in(after.evidence, test) for test in tests))
    doubts = [against_blaming(one, sides, new, [session.repro.compare]) for one in packages]
    return doubts[0] if all(doubts) else None


def _unless_emulated(session: Session, row: Row) -> Row:
    """Take back each change for the worse that may be the virtual GPUs' doing."""
    before, after, run = row.baseline, row.candidate, row.candidate.evidence
    doubts: dict[Kind | None, str | None] = {None: None}

    def doubt(symptom: Symptom | None) -> str | None:
        kind = kind_of(symptom) if symptom else None
        if kind not in doubts:
            doubts[kind] = emulation.doubt(session, before, after, symptom)
        return doubts[kind]

    def checked(test: CaseRow) -> CaseRow:
        said = run and test.change.disqualifies and doubt(failure_in(run, test.id))
        return replace(test, change=CaseChange.UNTESTABLE, error=said) if said else test

    if row.by_tests:
        tests = tuple(map(checked, row.tests))
        worse = {test.id for test in tests if test.change.disqualifies}
        return replace(row, tests=tests, causes=tuple(c for c in row.causes if worse & {*c.tests}))
    new = [one for failed in _new_failures(session, before, after) for one in failed]
    said = [*map(doubt, new)] or [doubt(after.witness or session.repro.compare)]
    return replace(row, emulated=f"{one_line(after.error, 100)}. {said[0]}") if all(said) else row


def _row_of(session: Session, candidates: list[Candidate], baselines: list[Candidate]) -> Row:
    new, old = _along_with(session, candidates[1:]), _along_with(session, baselines[1:])
    after = dated(new, candidates[0], Role.SEARCH)
    if after.locked:
        before = transplanted(old, baselines[0], after.locked, Role.SEARCH)
    else:
        before = dated(old, baselines[0], Role.SEARCH)
    if after.locked and Outcome.PASS not in (before.outcome, after.outcome):
        before, after = _from_its_own_day(old, new, before, after)
    if not (session.oracle.compares and before.outcome is after.outcome is Outcome.PASS):
        return _confirmed_row(new, before, after)
    oracle = measured(session)
    if not (before.evidence and oracle.reads(before.evidence)):
        names = [*measures_in(before.evidence)] if before.evidence else []
        reason = f"It has no {oracle.name}.{did_you_mean(oracle.name, names)}"
        return Row(session.repro.name, replace(before, outcome=Outcome.SKIP, reason=reason), after)
    refer_to(session, before)
    row = _confirmed_row(session, before, session.prober.settled(after))
    sample = session.judge.sample(oracle, before, after)
    return replace(row, measure=measure_of(session, oracle, sample))


def _confirmed_row(session: Session, before: Probe, after: Probe) -> Row:
    if _tests_decide(before, after):
        return _row_of_a_suite(session, before, after)
    row = with_tests(_row(session, *(_as_run(controlled(session, one)) for one in (before, after))))
    if row.change not in (Change.REGRESSED, Change.BROKE, Change.FIXED):
        _warn_if_doubtful(session, row)
        return replace(row, not_run=_not_run(row))
    compared = compare(session, before, after, Checks(passes=2, failures=2))
    row = with_tests(_row(session, _as_run(compared.before), _as_run(compared.after)))
    return replace(
        row, flaky=compared.flaky or row.change in (Change.UNCHANGED, Change.STILL_FAILING)
    )


def _as_run(probe: Probe) -> Probe:
    """Take a failure for one, whatever it was put down to: here the other side will tell."""
    run = probe.evidence
    has_failed = run and failures(run) and all(one.ending is not Ending.SKIP for one in run.ranks)
    is_excused = has_failed and probe.outcome is Outcome.SKIP
    return replace(probe, outcome=Outcome.OTHER) if is_excused else probe


def _tests_decide(before: Probe, after: Probe) -> bool:
    """Whether it is a suite in which some test fails, and both runs are sound."""
    runs = [
        side.evidence for side in (before, after) if side.evidence and not side.evidence.invalid
    ]
    skips = [side.evidence for side in (before, after) if _as_run(side).outcome is Outcome.SKIP]
    is_sound = len(runs) == 2 and all(
        run and gap_in(run) and not run.is_skipped_whole for run in skips
    )
    has_parts = any(case.parts for run in runs for case in run.cases)
    has_tests = has_parts or any(map(is_a_suite, runs))
    return is_sound and has_tests and any(run.failures or gap_in(run) for run in runs)


def _row_of_a_suite(session: Session, before: Probe, after: Probe) -> Row:
    row = with_tests(Row(session.repro.name, before, after, by_tests=True), session)
    if _beside_tests(session, before, after):
        session.prober.again(before)
        session.prober.again(after)
    new = _beside_tests(session, before, after)
    row = replace(row, not_run=_not_run(row), new_failure=new.error if new else None)
    shows_the_bug = before.outcome is after.outcome is Outcome.FAIL
    return replace(row, is_expected=bool(session.repro.expect) and shows_the_bug)


def _beside_tests(session: Session, before: Probe, after: Probe) -> RankEvidence | None:
    """Find a failure that is no test's, and that each run of the candidate alone has."""
    runs = (run.evidence for side in (before, after) for run in session.judge.runs(side))
    of_tests = {cause_of(failure) for run in runs if run for failure in run.failures}
    new = [
        [one for one in run if cause_of(one) not in of_tests]
        for run in _new_failures(session, before, after)
    ]
    return new[0][0] if new and all(new) else None


def _from_its_own_day(
    old: Session, new: Session, before: Probe, after: Probe
) -> tuple[Probe, Probe]:
    """Upgrade as a user of the baseline would, in case what the candidate requires fails both."""
    then = replace(old, as_of=None)
    if not (lock := then.planner.first_lock(before.candidate)):
        return before, after
    needed, had = new.planner.needs(after.candidate, lock), lock.versions
    if all(had.get(name) == version for name, version in needed.items() if name != after.package):
        return before, after
    own = dated(then, before.candidate, Role.SWAP)
    mends_some = own.evidence and before.evidence and newly_failing(own.evidence, before.evidence)
    if not (own.locked and (own.outcome is Outcome.PASS or mends_some)):
        return before, after
    upgraded = transplanted(new, after.candidate, own.locked, Role.SWAP)
    return (before, after) if upgraded.outcome is Outcome.PASS else (own, upgraded)


def _row(session: Session, before: Probe, after: Probe) -> Row:
    """Look beyond the outcomes, for a failure that is in each run of the candidate alone."""
    row = Row(session.repro.name, before, after)
    ran = (Outcome.PASS, Outcome.FAIL, Outcome.OTHER)
    if after.outcome not in ran or before.outcome not in ran:
        return row
    if before.outcome is Outcome.OTHER and after.outcome is not Outcome.OTHER:
        return row  # the baseline stopped short of where the candidate got
    new = _new_failures(session, before, after)
    return replace(row, new_failure=new[0][0].error) if new and all(new) else row


def _new_failures(session: Session, before: Probe, after: Probe) -> list[list[RankEvidence]]:
    """List for each run of the candidate the failures that the baseline has not had."""
    known = [one for run in _failures(session, before) for one in run]
    signature = expected(session.repro)
    return [
        [one for one in run if not any(_alike(signature, one, old) for old in known)]
        for run in _failures(session, after)
    ]


def _not_run(row: Row) -> tuple[str, ...]:
    lost = (CaseChange.VANISHED, CaseChange.NEWLY_SKIPPED)
    return tuple(test.id for test in row.tests if test.change in lost and test.baseline == "pass")


def _failures(session: Session, probe: Probe) -> list[list[RankEvidence]]:
    runs = (run.evidence for run in session.judge.runs(probe) if run.evidence)
    found = ([*failures(run), *run.unheeded] for run in runs)
    # A rank that was stopped or lost its peer had no failure of its own.
    return [[one for one in run if not (is_echo(one) or one.recovered)] or run for run in found]


def _alike(signature: Signature, one: RankEvidence, other: RankEvidence) -> bool:
    if signature.expect and signature.matches(one) and signature.matches(other):
        return replace(signature, like=(other,)).matches(one)
    return Fingerprint.of(one).matches(other) and likeness(one, other) is not Likeness.DIFFERENT


def _warn_if_doubtful(session: Session, row: Row) -> None:
    before, after = row.baseline.evidence, row.candidate.evidence
    if not (before and after):
        return
    known = {steady(failure.error) for failure in before.handled}
    if new := [failure for failure in after.handled if steady(failure.error) not in known]:
        said = one_line(new[0].error)
        session.warn(f"{row.repro} goes on after a failure that is new: {said}")
    if row.change is Change.STILL_FAILING:
        found = session.oracle.likeness(after, before)
        if found is not Likeness.SAME:
            sides = both(row.baseline, row.candidate)
            session.warn(f"{row.repro} fails on both, but not quite alike. {sides}")


def _along_with(session: Session, along: Sequence[Candidate]) -> Session:
    dependencies = session.repro.dependencies
    for candidate in along:
        dependencies = pinning(dependencies, candidate)
    # A hold saves disk in a search of the past; it would hide what users of the candidate get.
    return replace(session, repro=replace(session.repro, dependencies=dependencies, hold=()))
