"""Judge a suite test by test: one test as if it were the whole run, and failures by their cause."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from firstbad.model.evidence import Case, Ending, Evidence, RankEvidence
from firstbad.oracles.fingerprint import is_own_check, steady
from firstbad.oracles.oracle import Runs, Sample, Verdict, Wrapper

WHOLE = ""
"""The group of all tests. It also stands for a program that has none, or ends before them."""
_RESULTS = {Ending.OK: "pass", Ending.SKIP: "skip", Ending.STOPPED: None}


@dataclass(frozen=True)
class Followed(Wrapper):
    """Judges as `oracle` does, but by one test alone."""

    test: str

    @property
    def followed(self) -> str:
        return self.test

    def judge(self, run: Evidence, controls: Runs = (), sample: Sample | None = None) -> Verdict:
        shown = self.shown(run)
        return replace(self.oracle.trusting().judge(shown), reason=shown.invalid)

    def shown(self, run: Evidence) -> Evidence:
        ending = result_of(run, self.test)
        if run.invalid or (run.cases and run.is_skipped_whole):
            return run
        if self.test == WHOLE and not run.cases:
            return run
        alone = replace(run, cases=(), unheeded=())
        if failure := failure_in(run, self.test):
            return replace(alone, ranks=(failure,))
        if passes(run, self.test):
            return replace(alone, ranks=(RankEvidence(0, Ending.OK),))
        if gap := gap_in(run, self.test):
            return replace(alone, ranks=(RankEvidence(0, Ending.SKIP, "Skip", gap),))
        errors = "".join(f": {rank.error}" for rank in run.ranks[:1] if rank.failed)
        return replace(
            alone, invalid=f"{self.test} {'was skipped' if ending else f'did not run{errors}'}"
        )


def result_of(run: Evidence, test: str) -> str | None:
    """Say `pass`, `fail` or `skip`. None if the run does not have that test, or ends before it."""
    case = run.case(test)
    return _RESULTS.get(case.ending, "fail") if case else None


def passes(run: Evidence, test: str) -> bool:
    """Whether a test passes. A file that could not be imported does once a test in it does."""
    return any(case.ending is Ending.OK for case in _cases_of(run, test))


def failure_in(run: Evidence, test: str) -> RankEvidence | None:
    """Find how a test fails, or how the first one does in a file where none passes."""
    found = (run.failure_of(case) for case in _cases_of(run, test))
    return None if passes(run, test) else next(filter(None, found), None)


def gap_in(run: Evidence, test: str = WHOLE) -> str:
    """Say what virtual GPUs lack for a test, or for the first one in a file."""
    return next((case.gap for case in _cases_of(run, test) if case.gap), "")


def beside_gaps(tests: Iterable[str], *runs: Evidence) -> list[str]:
    """Leave out those that meet a gap. Cut short, they may leave things that fail later tests."""
    cases = ((test, [run.case(test) for run in runs]) for test in tests)
    return [test for test, own in cases if not any(case and case.gap for case in own)]


def _cases_of(run: Evidence, test: str) -> list[Case]:
    if case := run.case(test):
        return [case]
    inside = (f"{test}::", f"{test}.", f"{test}/") if test not in (WHOLE, ".") else ("",)
    return [case for case in run.cases if case.id.startswith(inside)]


def is_a_suite(run: Evidence | None) -> bool:
    """Whether how the run ended says less than how its tests did."""
    return bool(run and (len(run.cases) > 1 or any(case.is_group for case in run.cases)))


def failing(run: Evidence) -> list[str]:
    return [case.id for case in run.cases if case.failure is not None]


def newly_failing(good: Evidence, bad: Evidence) -> list[str]:
    # A test that already fails may have subtests that do not.
    parts = (part for case in good.cases if case.failure is not None for part in case.parts)
    passed = (case.id for case in (*good.cases, *parts) if case.ending is Ending.OK)
    return [test for test in passed if result_of(bad, test) == "fail"]


def no_longer_passing(good: Evidence, run: Evidence) -> list[str]:
    """List the tests that newly fail, and then those that are skipped or do not run."""
    before, now = ([c.id for c in one.cases if c.ending is Ending.OK] for one in (good, run))
    # An id may show a parameter, such as a version. Then as many cases of that test have to pass.
    fewer = Counter(test.partition("[")[0] for test in before)
    fewer -= Counter(test.partition("[")[0] for test in now)
    lost = (
        t for t in before if not passes(run, t) and (run.case(t) or t.partition("[")[0] in fewer)
    )
    return [*dict.fromkeys([*newly_failing(good, run), *lost])]


def cause_of(failure: RankEvidence) -> tuple[str, ...]:
    """Name what tests that fail for one reason have in common."""
    real = failure.real
    # A test's own check says little, such as `assert 1 == 2`.
    frames = real.frames[-1:] if is_own_check(real) else ()
    # Before Python 3.11, a method's frame has no name of a class.
    place = [part for f in frames for part in (f.file, f.function.rpartition(".")[2])]
    return real.type.rpartition(".")[2], steady(real.message), *place


def by_cause(run: Evidence, tests: Iterable[str]) -> list[list[str]]:
    """Group failing tests, the largest group first."""
    causes = [cause_of(failure) for failure in run.failures]
    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for test in tests:
        if (case := run.case(test)) and case.failure is not None:
            groups[causes[case.failure]].append(test)
    return sorted(groups.values(), key=len, reverse=True)
