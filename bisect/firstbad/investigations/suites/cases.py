"""Compare a suite on a baseline and a candidate test by test, and repeat each that has changed."""

import re
from collections.abc import Sequence
from dataclasses import replace

from firstbad.investigations.core.session import Session
from firstbad.investigations.suites import following as suites
from firstbad.model.answers.cases import CaseChange, CaseRow, SharedCause
from firstbad.model.answers.qualification import Row
from firstbad.model.basics.text import one_line
from firstbad.model.evidence import WITHIN, Ending, Evidence
from firstbad.model.probe import Role
from firstbad.oracles.progress import stops_earlier
from firstbad.oracles.tests import beside_gaps, by_cause, cause_of, result_of

_SECONDS, _FEWEST, _MOST = 5.0, 3, 6
"""Each side's changed tests are repeated as often as fits in that time, within these bounds."""
Sides = tuple[list[Evidence], list[Evidence]]
"""The runs of the baseline, and of the candidate. The first of each is of the whole suite."""


def with_tests(row: Row, session: Session | None = None) -> Row:
    """List a row's tests. With a session, a change must first show again in more runs."""
    before, after = row.baseline.evidence, row.candidate.evidence
    if not (before and after):
        return row
    ids = _ids(before, after)
    sound = beside_gaps(ids, before, after)
    changed = [test for test in sound if _is_news(test, before, after)]
    alone: Sides = [before], [after]
    whole: Sides = [before], [after]
    if session and changed:
        alone = _repeated(session, row, changed, alone)
        # A test may need the others before it, to fail or to pass.
        if any(_depends_on_others(test, alone) for test in changed):
            if len(sound) < len(ids):
                whole = _repeated(session, row, sound, ([], []))
            else:
                whole = _repeated(session, row, (), whole)
    sides = {t: whole if _depends_on_others(t, alone) else alone for t in changed}
    rows = _blamed_once([_row(test, sides.get(test, ([before], [after]))) for test in ids])
    worse = [one.id for one in rows if one.change.disqualifies]
    doubtful = (one.id for one in rows if one.change is CaseChange.FLAKY)
    if session:
        _warn_of_other_errors(session, row, rows)
    return replace(
        row,
        tests=rows,
        causes=tuple(_cause(after, group) for group in by_cause(after, worse)),
        newly_flaky=tuple(
            test for test in doubtful if _only_the_candidate_fails(test, sides[test])
        ),
    )


def _ids(before: Evidence, after: Evidence) -> list[str]:
    """List the tests of both. A group is left out where the other side has its tests."""
    tests = dict.fromkeys(
        case.id for run in (before, after) for case in run.cases if not case.is_group
    )
    covering = {case.id for run in (before, after) for t in tests if (case := run.case(t))}
    groups = (
        c.id for run in (before, after) for c in run.cases if c.is_group and c.id not in covering
    )
    return [*tests, *dict.fromkeys(groups), *_changed_parts(before, after)]


def _changed_parts(before: Evidence, after: Evidence) -> list[str]:
    """List the subtests that end otherwise, of the tests that fail on both sides."""
    failing = (case for case in before.cases if case.parts and case.failure is not None)
    pairs = ((old, new) for old in failing if (new := after.case(old.id)) and new.parts)
    ids = dict.fromkeys(part.id for pair in pairs for case in pair for part in case.parts)
    return [id for id in ids if _is_news(id, before, after)]


def _blamed_once(rows: Sequence[CaseRow]) -> tuple[CaseRow, ...]:
    """Leave a test `still-failing` where one of its subtests stands for what got worse."""
    worse = (row.id for row in rows if row.change.disqualifies and WITHIN in row.id)
    told = {id[: found.start()] for id in worse for found in re.finditer(WITHIN, id)}
    return tuple(
        replace(row, change=CaseChange.STILL_FAILING)
        if row.id in told and row.baseline == row.candidate == "fail"
        else row
        for row in rows
    )


def _is_news(test: str, old: Evidence, new: Evidence) -> bool:
    before, after = result_of(old, test), result_of(new, test)
    if before == after:
        return after == "fail" and _fails_otherwise(test, ([old], [new]))
    return after == "fail" or before in ("pass", "fail")


def _fails_otherwise(test: str, sides: Sides) -> bool:
    """Whether in every run an old failure has been joined by another, or has given way to one.

    That one has another type of error, or comes at an earlier line of the test.
    """
    old, new = (runs[0].case(test) for runs in sides)
    if old and new and old.is_group and not new.is_group:
        return False  # the baseline stopped short of where the candidate got
    counts = [[_failing_parts(run, test) for run in runs] for runs in sides]
    if min(counts[1]) > max(counts[0]):
        return True
    if old and new and old.parts and new.parts:
        return False  # each part is compared by itself
    before, after = ([one for r in runs if (one := r.failure_of(r.case(test)))] for runs in sides)
    types = [{one.real.type.rpartition(".")[2] for one in side} for side in (before, after)]
    is_earlier = all(stops_earlier(one.path, other.path) for one in after for other in before)
    return is_earlier or types[0].isdisjoint(types[1])


def _failing_parts(run: Evidence, test: str) -> int:
    case = run.case(test)
    return sum(part.failure is not None for part in case.parts or [case]) if case else 0


def _repeated(session: Session, row: Row, only: Sequence[str], sides: Sides) -> Sides:
    own = replace(session.surveying(), only=tuple(only))
    more = []
    for side, runs in zip((row.baseline, row.candidate), sides, strict=True):
        probe = own.rerun(side, Role.REPEAT)
        count = min(max(int(_SECONDS / max(probe.seconds, 0.001)), _FEWEST), _MOST)
        made = [probe] if only else []  # with all tests, that was its first run over again
        made += [own.prober.again(probe) for _ in range(count - 1)] if probe.evidence else []
        more.append([*runs, *(one.evidence for one in made if one.evidence)])
    return more[0], more[1]


def _results(test: str, runs: Sequence[Evidence]) -> list[str | None]:
    return [result_of(run, test) for run in runs]


def _depends_on_others(test: str, alone: Sides) -> bool:
    """Whether, on some side, all runs without the other tests agree, but not with the first."""
    results = (_results(test, runs) for runs in alone)
    return any(len({*later}) == 1 and first != later[0] for first, *later in results)


def _only_the_candidate_fails(test: str, sides: Sides) -> bool:
    before, after = (_results(test, runs) for runs in sides)
    return "fail" not in before and after.count("fail") > 1


def _row(test: str, sides: Sides) -> CaseRow:
    before, after = (_results(test, runs) for runs in sides)
    failure = sides[1][0].failure_of(sides[1][0].case(test))
    is_flaky = len({*before}) > 1 or len({*after}) > 1
    change = CaseChange.FLAKY if is_flaky else _change(before[0], after[0])
    if change is CaseChange.STILL_FAILING and _fails_otherwise(test, sides):
        change = CaseChange.BROKE
    old, new = (runs[0].case(test) for runs in sides)
    if old and old.ending is Ending.STOPPED and "pass" not in before and after[0] in (None, "fail"):
        change = CaseChange.NOT_REACHED
    error = one_line(failure.error, 300) if failure else None
    gaps = (case.gap for runs in sides[::-1] for run in runs if (case := run.case(test)))
    if (gap := next(filter(None, gaps), None)) and {*after} != {"pass"}:
        change, error = CaseChange.UNTESTABLE, one_line(gap, 300)
    is_group = all(case.is_group for case in (old, new) if case)
    return CaseRow(test, before[0], after[0], change, error, is_group)


def _change(before: str | None, after: str | None) -> CaseChange:
    if after == "fail":
        by_baseline = {"pass": CaseChange.REGRESSED, "fail": CaseChange.STILL_FAILING}
        return by_baseline.get(before or "", CaseChange.BROKE)
    if after == "pass":
        return CaseChange.FIXED if before == "fail" else CaseChange.UNCHANGED
    if before in ("pass", "fail"):
        return CaseChange.NEWLY_SKIPPED if after else CaseChange.VANISHED
    return CaseChange.UNCHANGED


def _cause(run: Evidence, group: Sequence[str]) -> SharedCause:
    failure = run.failure_of(run.case(group[0]))
    assert failure
    return SharedCause(one_line(failure.error, 400), tuple(group), failure.traceback)


def _warn_of_other_errors(session: Session, row: Row, rows: Sequence[CaseRow]) -> None:
    runs = [side.evidence for side in (row.baseline, row.candidate) if side.evidence]
    causes = [[cause_of(failure)[:2] for failure in run.failures] for run in runs]

    def errors(test: str) -> set[tuple[str, ...]]:
        cases = zip((run.case(test) for run in runs), causes, strict=True)
        return {own[case.failure] for case, own in cases if case and case.failure is not None}

    old = (one.id for one in rows if one.change is CaseChange.STILL_FAILING)
    if other := [test for test in old if len(errors(test)) > 1]:
        session.warn(f"{row.repro}: {suites.named(other)} failed before too, but otherwise.")
