"""Bisect a repro that may be a suite, which then gets one answer for each cause."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import Specifier
from packaging.version import Version

from firstbad.investigations.core.axis import Axis
from firstbad.investigations.core.boundary import BoundarySearch
from firstbad.investigations.core.needs import is_in_doubt, vetted
from firstbad.investigations.core.session import Session
from firstbad.investigations.suites import following as suites
from firstbad.investigations.suites.following import Explained
from firstbad.model.answers.bisection import Bisection, Finding, Status
from firstbad.model.basics.text import one_line
from firstbad.model.probe import Probe, Role
from firstbad.oracles.tests import gap_in, is_a_suite
from firstbad.search.boundary import PATIENCE, upcoming
from firstbad.search.steps import Try

Conclude = Callable[[BoundarySearch], Bisection]


def for_each_cause(search: BoundarySearch, conclude: Conclude) -> Bisection:
    axis, span, top = search.axis, search.span, search.span.count - 1
    session = axis.session
    if not session.oracle.takes_whole_runs:
        return conclude(search)
    axis.expect(upcoming(span, {}), session.only_guiding())
    axis.take(Try((top,)), Role.SEARCH, session.at_first_sight())
    bad = axis.probe(top)
    if is_in_doubt(session, bad) and (said := vetted(session, bad, _others(search))):
        return Bisection(bad.repro, bad.package, Status.UNTESTABLE, said, "", False, bad=bad)
    if not (bad.evidence and is_a_suite(bad.evidence)) or bad.evidence.invalid:
        return conclude(search)
    good = _first_with_tests(axis, top) if span.good_given and top else None
    followed = suites.to_follow(session, good, bad)
    if not followed:
        return _with_none_to_follow(search, conclude, good, bad)

    def at(end: Probe) -> Callable[[Session], Probe]:
        position = [one.version for one in axis.candidates].index(end.version)
        return lambda session: axis.first_probe(session, axis.candidates[position], Role.SEARCH)

    explained = suites.follow(
        session,
        bad.evidence,
        followed,
        at(bad),
        at(good) if good and suites.has_tests(good) else None,
        lambda own: conclude(BoundarySearch(replace(axis, session=own), span, search.goal)),
        lambda answer: (answer.good, answer.bad),
    )
    return _together(list(explained), [one.version for one in axis.candidates])


def _others(search: BoundarySearch) -> Iterator[Probe]:
    """Run the good end, or else two releases that may be good, and learn nothing from them."""
    axis, top = search.axis, search.span.count - 1
    positions = (
        [0] if search.span.good_given else [max(search.span.line_start - 1, 0), top * 3 // 4]
    )
    survey = axis.session.surveying()
    for position in dict.fromkeys(positions if top else [len(axis.candidates) - 1]):
        if position != top:
            yield axis.first_probe(survey, axis.candidates[position], Role.SEARCH)


def _first_with_tests(axis: Axis, top: int) -> Probe:
    """Move inward from the good end while no test runs. If none does, return the end."""
    probes, survey = [], axis.session.surveying()
    for position in range(min(top, PATIENCE // 4)):
        probes.append(probe := axis.first_probe(survey, axis.candidates[position], Role.SEARCH))
        if suites.has_tests(probe):
            return probe
    return probes[0]


def _with_none_to_follow(
    search: BoundarySearch, conclude: Conclude, good: Probe | None, bad: Probe
) -> Bisection:
    """No test turns from passing to failing between the ends."""
    assert bad.evidence
    session, run = search.axis.session, bad.evidence
    has_run = good and good.evidence and any(case.ending == "ok" for case in good.evidence.cases)
    if not (run.failures and (has_run or run.ran_no_test)) or session.repro.expect:
        session.prober.learn(bad)
        return conclude(search)
    status, message = Status.NOT_REPRODUCED, f"No test that passes on {good and good.version} fails"
    message += f" on {bad.package} {bad.version}, so nothing is blamed."
    if run.ran_no_test:
        status = Status.UNTESTABLE
        message = f"No test ran on {bad.package} {bad.version}: {one_line(bad.error, 400)}"
    elif gap := gap_in(run) or (good and good.evidence and gap_in(good.evidence)):
        status, message = Status.UNTESTABLE, f"{message} But one {one_line(gap, 400)}"
    result = Bisection(bad.repro, bad.package, status, message, "", False)
    return replace(result, good=good if has_run else None, bad=bad if run.ran_no_test else None)


def _together(explained: Sequence[Explained[Bisection]], versions: list[str]) -> Bisection:
    """Lead with the earliest release that is blamed, and advise what keeps clear of all."""

    def order(one: Explained[Bisection]) -> tuple[bool, int]:
        last_good = one.answer.last_good
        position = versions.index(last_good) if last_good in versions else 0
        return not (one.answer.status.located or one.answer.first_fixed), position

    explained = sorted(explained, key=order)
    first, answers = explained[0].answer, [one.answer for one in explained]
    findings = tuple(
        Finding(
            one.error,
            one.tests,
            a.status,
            a.message,
            a.last_good,
            a.first_bad,
            a.candidates,
            a.first_fixed,
        )
        for one, a in zip(explained, answers, strict=True)
    )
    if len(answers) == 1:
        return replace(first, causes=findings)
    advised = [a.requirement for a in answers if a.status is not Status.NO_GOOD]
    requirement = _clear_of_all(first.package, advised) if advised and all(advised) else None
    message = f"The tests fail for {len(answers)} causes. Of the first: {first.message}"
    return replace(first, message=message, requirement=requirement, causes=findings)


def _clear_of_all(package: str, advised: Sequence[str | None]) -> str:
    """Join requirements, without the clauses that the lowest cap makes needless."""
    each = (sorted(Requirement(text).specifier, key=str) for text in advised if text)
    clauses = list(dict.fromkeys(clause for some in each for clause in some))
    caps = [clause for clause in clauses if clause.operator == "<"]
    cap = min(caps, key=lambda clause: Version(clause.version), default=None)

    def is_needed(clause: Specifier) -> bool:
        if not cap or clause == cap or clause.operator not in ("<", "!="):
            return True
        return Version(clause.version.removesuffix(".*")) < Version(cap.version)

    return package + ",".join(str(clause) for clause in clauses if is_needed(clause))
