"""Follow the tests of a suite that pass at the good end and fail at the bad one.

Each search is for one test, and explains the others that have its cause and its boundary. All
searches run the same tests, so they share their runs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from firstbad.investigations.core.session import Session
from firstbad.model.basics.text import counted, one_line
from firstbad.model.evidence import Ending, Evidence
from firstbad.model.probe import Outcome, Probe
from firstbad.oracles import tests
from firstbad.oracles.choice import expected
from firstbad.oracles.lacks import lack_of
from firstbad.oracles.signature import failures

Answer = TypeVar("Answer")
_MOST_SEARCHES = 25


@dataclass(frozen=True)
class Explained(Generic[Answer]):
    error: str
    tests: tuple[str, ...]
    answer: Answer


def to_follow(session: Session, good: Probe | None, bad: Probe) -> list[str]:
    """List the tests to follow, and say which failures are set apart."""
    assert bad.evidence
    repro, warn, run = session.repro, session.warn, bad.evidence
    if not (good and good.evidence and has_tests(good)):
        # With no run to show that it was ever there, what a test lacks is the set-up's failure.
        failing = tests.failing(run)
        lacking = [t for t in failing if not repro.expect and lack_of(tests.failure_in(run, t))]
        if lacking and (lack := tests.failure_in(run, lacking[0])):
            warn(f"{repro.name}: {named(lacking)} is not followed: {one_line(lack.error)}")
        rest = [test for test in failing if test not in lacking]
        return [] if run.ran_no_test and good else _expected(session, run, rest)
    new = tests.newly_failing(good.evidence, run)
    old = [test for test in tests.failing(run) if tests.result_of(good.evidence, test) == "fail"]
    passed = [case.id for case in good.evidence.cases if case.ending == "ok"]
    lost = [test for test in passed if tests.result_of(run, test) in (None, "skip")]
    known = {case.id for test in (*new, *old) if (case := run.case(test))}
    unknown = [test for test in tests.failing(run) if test not in known]
    unreached = [
        case.id
        for case in good.evidence.cases
        if case.ending is Ending.STOPPED and tests.result_of(run, case.id) is None
    ]
    wanted = _expected(session, run, new)
    for some, why in (
        (old, "failed at the good end too"),
        (lost, "passed at the good end, and did not run at the bad one"),
        (unknown, "failed at the bad end, and did not run at the good one"),
        (unreached, "did not run at either end, since the run ended early"),
        (sorted({*new} - {*wanted}), "newly failed, but not as `expect` says"),
    ):
        if some:
            warn(f"{repro.name}: {named(some)} {why}. That is not followed.")
    of_tests = {failure.error for failure in (*run.failures, *failures(good.evidence))}
    if run.failures and (others := [one for one in failures(run) if one.error not in of_tests]):
        warn(f"{repro.name} also fails outside its tests: {one_line(others[0].error)}")
    return wanted


def follow(
    session: Session,
    bad: Evidence,
    followed: Sequence[str],
    at_bad_end: Callable[[Session], Probe],
    at_good_end: Callable[[Session], Probe] | None,
    search: Callable[[Session], Answer],
    boundary: Callable[[Answer], tuple[Probe | None, Probe | None]],
) -> Iterator[Explained[Answer]]:
    """Search until every test is explained. `boundary` gives an answer's two sides."""
    waiting = tests.by_cause(bad, followed)
    only = () if any(c.is_group and c.id in followed for c in bad.cases) else tuple(followed)
    for _ in range(_MOST_SEARCHES):
        if not waiting:
            return
        group = waiting.pop(0)
        own = session.following(group[0], only)
        if only and (
            at_bad_end(own).outcome is not Outcome.FAIL
            or (at_good_end and at_good_end(own).outcome is not Outcome.PASS)
        ):
            own.abandon()
            session.warn(f"{group[0]} ends otherwise without the other tests, so all run.")
            sound = tests.beside_gaps((case.id for case in bad.cases), bad)
            own = session.following(group[0], tuple(sound) if tests.gap_in(bad) else ())
        answer = search(own)
        before, after = (side and side.evidence for side in boundary(answer))
        if before and after:
            same = {group[0], *tests.newly_failing(before, after)}
            group, rest = [t for t in group if t in same], [t for t in group if t not in same]
            waiting += [rest] if rest else []
        failure = bad.failure_of(bad.case(group[0]))
        yield Explained(one_line(failure.error if failure else "", 400), tuple(group), answer)
    if left := [test for group in waiting for test in group]:
        session.warn(
            f"After {_MOST_SEARCHES} searches, {named(left)} newly failed with no answer. "
            "Name those in the command to follow them."
        )


def has_tests(probe: Probe) -> bool:
    return bool(probe.evidence and probe.evidence.cases and not probe.evidence.ran_no_test)


def named(some: Sequence[str]) -> str:
    first = ", ".join(one_line(test, 120) or "all" for test in some[:3])
    return first if len(some) <= 3 else f"{counted(len(some), 'test')} ({first}...)"


def _expected(session: Session, run: Evidence, some: Sequence[str]) -> list[str]:
    signature = expected(session.repro)
    fits = [signature.matches(failure) for failure in run.failures]
    cases = ((test, run.case(test)) for test in some)
    return [
        test for test, case in cases if case and case.failure is not None and fits[case.failure]
    ]
