"""Judge a suite test by test: one test as if it were the whole run, and failures by their cause."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from firstbad.model.evidence import Ending, Evidence, RankEvidence
from firstbad.oracles.fingerprint import is_own_check, steady
from firstbad.oracles.oracle import Runs, Sample, Verdict
from firstbad.oracles.wrapper import Wrapper

_RESULTS = {Ending.OK: "pass", Ending.SKIP: "skip", Ending.STOPPED: None}


@dataclass(frozen=True)
class Followed(Wrapper):
    """Judges as `oracle` does, but by one test alone."""

    test: str

    def judge(self, run: Evidence, controls: Runs = (), sample: Sample | None = None) -> Verdict:
        return replace(self.oracle.judge(shown := self.shown(run)), reason=shown.invalid)

    def shown(self, run: Evidence) -> Evidence:
        ending = result_of(run, self.test)
        if run.invalid or (run.cases and any(rank.ending is Ending.SKIP for rank in run.ranks)):
            return run
        alone = replace(run, cases=(), unheeded=())
        if failure := run.failure_of(run.case(self.test)):
            return replace(alone, ranks=(failure,))
        if ending == "pass":
            return replace(alone, ranks=(RankEvidence(0, Ending.OK),))
        errors = "".join(f": {rank.error}" for rank in run.ranks[:1] if rank.failed)
        return replace(
            alone, invalid=f"{self.test} {'was skipped' if ending else f'did not run{errors}'}"
        )


def result_of(run: Evidence, test: str) -> str | None:
    """Say `pass`, `fail` or `skip`. None if the run does not have that test, or ends before it."""
    case = run.case(test)
    return _RESULTS.get(case.ending, "fail") if case else None


def is_a_suite(run: Evidence | None) -> bool:
    """Whether how the run ended says less than how its tests did."""
    return bool(run and (len(run.cases) > 1 or any(case.is_group for case in run.cases)))


def failing(run: Evidence) -> list[str]:
    return [case.id for case in run.cases if case.failure is not None]


def newly_failing(good: Evidence, bad: Evidence) -> list[str]:
    passed = (case.id for case in good.cases if case.ending is Ending.OK)
    return [test for test in passed if result_of(bad, test) == "fail"]


def cause_of(failure: RankEvidence) -> tuple[str, ...]:
    """Name what tests that fail for one reason have in common."""
    real = failure.real
    # A test's own check says little, such as `assert 1 == 2`.
    place = (real.frames[-1].file, real.frames[-1].function) if is_own_check(real) else ()
    return real.type.rpartition(".")[2], steady(real.message), *place


def by_cause(run: Evidence, tests: Iterable[str]) -> list[list[str]]:
    """Group failing tests, the largest group first."""
    causes = [cause_of(failure) for failure in run.failures]
    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for test in tests:
        if (case := run.case(test)) and case.failure is not None:
            groups[causes[case.failure]].append(test)
    return sorted(groups.values(), key=len, reverse=True)
