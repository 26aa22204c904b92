"""From all that changed to the packages that matter, and then to their releases."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from firstbad.environments.pythons import OWN
from firstbad.investigations.core.compare import Comparison, checks_for, compare, controlled
from firstbad.investigations.core.needs import is_in_doubt, vetted
from firstbad.investigations.core.session import Session
from firstbad.investigations.measures.measuring import measure_of, measured, refer_to, side_by_side
from firstbad.investigations.mixtures.circumstances import Place, dated_like
from firstbad.investigations.mixtures.examining import examine, examine_as_one
from firstbad.investigations.mixtures.mixing import Changes, Mixtures, free_to_move
from firstbad.investigations.mixtures.needed import leaders, without_indirect
from firstbad.investigations.mixtures.sides import Side, probe_side
from firstbad.investigations.suites import following as suites
from firstbad.model.answers.bisection import Finding, Status
from firstbad.model.answers.culprits import Boundary, Culprit, Culprits
from firstbad.model.basics.text import one_line
from firstbad.model.packages.lock import PackageChange
from firstbad.model.probe import Outcome, Probe
from firstbad.oracles.oracle import Checks
from firstbad.oracles.stand_ins import against_blaming
from firstbad.oracles.tests import gap_in, is_a_suite
from firstbad.search.subset import smallest_failing

_AT_AN_END = Checks(passes=3)


def find_culprits(session: Session, good_side: Side, bad_side: Side) -> Culprits:
    """Check that the good side passes and the bad one fails, and find what makes the difference."""
    if not bad_side.python_minor:  # a date or a freeze names none, so it is taken for the same
        bad_side = replace(bad_side, near=good_side.python_minor)
    bad = probe_side(session.at_first_sight(), bad_side, "bad")
    if bad.locked:
        places = Place("", good_side), Place("", bad_side)
        good_side = dated_like(session.repro, *places, bad.locked).side
    near = bad.locked.python.minor if bad.locked else OWN.minor

    def probe_good(own: Session = session) -> Probe:
        return probe_side(own, good_side, "good", near)

    if session.oracle.compares:
        return _by_a_measure(session, probe_good(), bad)
    is_suite = session.oracle.takes_whole_runs and is_a_suite(bad.evidence)
    if is_suite and (result := _for_each_cause(session, bad, (good_side, bad_side))):
        return result
    if is_in_doubt(session, bad) and (
        said := vetted(session, bad, [probe_good(session.surveying())])
    ):
        return Culprits(bad.repro, Status.UNTESTABLE, said, bad=bad)
    return between(session, session.prober.learn(bad), probe_good)


def _by_a_measure(session: Session, good: Probe, bad: Probe) -> Culprits:
    name = session.repro.name
    for label, end in (("bad", bad), ("good", good)):
        if end.outcome is not Outcome.PASS:
            message = f"The {label} environment is untestable (`{end.outcome}`): {end.error}"
            return Culprits(name, Status.UNTESTABLE, message, bad=end)
    refer_to(session, good)
    bad, oracle = session.prober.settled(bad), measured(session)
    low, high = (session.judge.sample(oracle, good, end) for end in (good, bad))
    measure = measure_of(session, oracle, high)
    if bad.outcome is Outcome.PASS:
        message = f"The two environments show no change in {oracle.name}."
        return Culprits(name, Status.NOT_REPRODUCED, message, measure=measure)
    if bad.outcome is not Outcome.FAIL:
        message = f"The two environments cannot be told apart. {bad.error}"
        return Culprits(name, Status.INCONCLUSIVE, message, bad=bad, measure=measure)
    session.prober.judge_by(oracle.between(low, high).knowing({bad.subject: Outcome.FAIL}), good)
    return replace(between(session, bad, lambda: good), measure=measure)


def _for_each_cause(session: Session, bad: Probe, sides: Sequence[Side]) -> Culprits | None:
    """Follow a suite's tests. None if it is not those that fail."""
    assert bad.evidence and bad.locked
    name, run, near = session.repro.name, bad.evidence, bad.locked.python.minor
    good = probe_side(session.surveying(), sides[0], "good", near)
    if not good.evidence or good.evidence.ran_no_test:
        message = f"No test ran in the good environment: {one_line(good.error, 400)}"
        return Culprits(name, Status.UNTESTABLE, message, bad=bad)
    if not (followed := suites.to_follow(session, good, bad)):
        message = "No test that passes in the good environment fails in the bad one."
        if gap := gap_in(run) or gap_in(good.evidence):
            message = f"{message} But one {one_line(gap, 400)}"
            return Culprits(name, Status.UNTESTABLE, message, bad=bad)
        return Culprits(name, Status.NOT_REPRODUCED, message) if run.failures else None
    found = suites.follow(
        session,
        run,
        followed,
        lambda own: probe_side(own, sides[1], "bad"),
        lambda own: probe_side(own, sides[0], "good", near),
        lambda own: find_culprits(own, *sides),
        _boundary,
    )
    explained = sorted(found, key=lambda one: not one.answer.status.located)
    culprits = of_all_causes((one.answer, one.tests) for one in explained)
    answers = [one.answer for one in explained]
    status = max((one.status for one in answers), key=list(Status).index)
    message = " ".join(dict.fromkeys(one.message for one in answers))
    if len(answers) > 1:
        message = f"The tests fail for {len(answers)} causes. {message}"
    findings = tuple(
        Finding(e.error, e.tests, e.answer.status, e.answer.message) for e in explained
    )
    return replace(answers[0], status=status, message=message, culprits=culprits, causes=findings)


def of_all_causes(causes: Iterable[tuple[Culprits, tuple[str, ...]]]) -> tuple[Culprit, ...]:
    """List each culprit once, with the tests of every cause that it is behind."""
    found: dict[tuple[str, str | None], Culprit] = {}
    for answer, tests in causes:
        for one in answer.culprits:
            known = found.get((one.package, one.last_good), one)
            found[one.package, one.last_good] = replace(known, tests=known.tests + tests)
    return tuple(found.values())


def _boundary(answer: Culprits) -> Boundary:
    return answer.boundaries[0] if len(answer.boundaries) == 1 else (None, None)


def between(
    session: Session,
    bad: Probe,
    probe_good: Callable[[], Probe],
    likely: Sequence[str] = (),
) -> Culprits:
    """Check a failure, and find what turns a pass into it. The `likely` packages come first."""
    name = session.repro.name
    bad = session.prober.believed(bad, _AT_AN_END)
    if bad.outcome is Outcome.PASS:
        return Culprits(name, Status.NOT_REPRODUCED, "The bad environment passes.")
    if not (bad.outcome is Outcome.FAIL and bad.locked):
        message = f"The bad environment is untestable (`{bad.outcome}`): {bad.error}"
        return Culprits(name, Status.UNTESTABLE, message, bad=bad)
    if (bad := controlled(session, bad)).outcome is not Outcome.FAIL:
        return Culprits(name, Status.CONTROL_FAILED, "The control fails the same way.", bad=bad)
    good, session = probe_good(), free_to_move(session)
    while True:
        checks = checks_for(session)
        ends = compare(session, good, bad, checks)
        result = _between(session, ends, checks, likely)
        if checks != Checks() or checks_for(session) == checks:
            return result
        session.prober.keep_cold()
        session.warn("The repro is flaky, so the search starts again and repeats each pass.")


def _between(
    session: Session,
    ends: Comparison,
    checks: Checks,
    likely: Sequence[str],
) -> Culprits:
    name, good, bad = session.repro.name, ends.before, ends.after
    if good.outcome is Outcome.FAIL:
        return Culprits(name, Status.NO_GOOD, "The good environment shows the bug too.", bad=bad)
    if good.outcome is not Outcome.PASS:
        message = f"The good environment is untestable (`{good.outcome}`): {good.error}"
        return Culprits(name, Status.UNTESTABLE, message, bad=bad)
    mixtures = Mixtures(session, good, bad, checks)
    if not mixtures.changes:
        message = "The two environments have the same versions, yet only one fails: it is flaky."
        return Culprits(name, Status.INCONCLUSIVE, message, bad=bad)
    session.runner.listener.planned(None)
    changed = {change.package: change for change in mixtures.changes}
    guesses = [changed[name] for name in (*likely, "python") if name in changed][:2]
    guessed = next(([one] for one in guesses if mixtures.suffice([one])), None)
    needed = guessed or smallest_failing(mixtures.changes, mixtures.mark)
    needed = without_indirect(mixtures, needed)
    if needed != guessed:  # what the error names is not excused for moving as one with another
        needed = leaders(mixtures, needed)
    doubts = _stood_in(mixtures, needed, good)
    as_one = None if doubts else examine_as_one(mixtures, needed)
    if as_one:
        examined = [as_one]
    else:
        examined = [
            examine(mixtures, change, needed)
            for change in needed
            if change not in doubts and not _is_only_required(mixtures, change, needed)
        ]
    culprits = tuple(culprit for culprit, _, _ in examined)
    statuses = {one.status for one in culprits}
    status = Status.INCONCLUSIVE
    if statuses <= {Status.FOUND, Status.RANGE} and not doubts:
        status = Status.RANGE if Status.RANGE in statuses else Status.FOUND
    message = " ".join([*(one.message for one in culprits), *doubts.values()])
    if session.oracle.compares:
        _warn_of_the_rest(mixtures, needed, bad)
    if len(culprits) + len(doubts) > 1:
        message = f"It takes these changes together. {message}"
    result = Culprits(name, status, message, culprits, tuple(mixtures.all_changes), bad)
    boundaries, swaps = (tuple(one[1] for one in examined), tuple(one[2] for one in examined))
    return replace(result, boundaries=boundaries, swaps=swaps)


def _stood_in(mixtures: Mixtures, needed: Changes, good: Probe) -> dict[PackageChange, str]:
    """Say, of each needed change for whose package a stand-in ran, why it is not blamed."""
    bad, measures = mixtures.probe(needed), [mixtures.session.repro.compare]
    return {
        change: f"The bug comes with {change}, which is not blamed: {doubt}."
        for change in needed
        if (doubt := against_blaming(change.package, [good, bad], [bad.witness], measures))
    }


def _warn_of_the_rest(mixtures: Mixtures, needed: Changes, bad: Probe) -> None:
    """Say so if the culprits bring only a part of a measure's change."""
    session, theirs = mixtures.session, mixtures.probe(needed)
    oracle, reference = measured(session), session.judge.reference
    assert reference
    part, whole = (session.judge.sample(oracle, reference, one) for one in (theirs, bad))
    may_differ = part.runs and oracle.apart(part, whole)
    if may_differ and side_by_side(session, oracle, theirs, bad)[0].outcome is Outcome.FAIL:
        session.warn(
            f"That brings about {oracle.level(part):.0%} of the change in {oracle.name}, and other "
            "packages the rest. To find them, make it part of the good environment."
        )


def _is_only_required(mixtures: Mixtures, change: PackageChange, needed: Changes) -> bool:
    """Whether it is the Python without which the other changes cannot be installed."""
    others = [one for one in needed if one != change]
    return change.package == "python" and bool(others) and not mixtures.probe(others).locked
