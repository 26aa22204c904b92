"""Judge a run by whether all that worked in another one still does. Any failure counts."""

from dataclasses import dataclass, replace

from firstbad.model.evidence import Evidence
from firstbad.model.probe import Outcome
from firstbad.oracles import tests
from firstbad.oracles.oracle import Runs, Sample, Verdict, Wrapper
from firstbad.oracles.signature import failures


@dataclass(frozen=True)
class StillWorks(Wrapper):
    good: Evidence
    """The tests that fail in it may fail."""

    def judge(self, run: Evidence, controls: Runs = (), sample: Sample | None = None) -> Verdict:
        verdict = self.oracle.judge(run)
        if verdict.outcome is Outcome.OTHER and verdict.witness:
            verdict = replace(verdict, outcome=Outcome.FAIL)
        if run.invalid or not self.good.cases:
            return verdict
        for test in self.broken(run)[:1]:
            return Verdict(Outcome.FAIL, tests.failure_in(run, test) or verdict.witness)
        known = {one.error for one in (*self.good.failures, *failures(self.good), *run.failures)}
        new = [one for one in failures(run) if one.error not in known]
        if new and verdict.outcome is Outcome.FAIL:
            return Verdict(Outcome.FAIL, new[0])
        if verdict.outcome is not Outcome.PASS and (new or not run.failures):
            return verdict
        for test in tests.no_longer_passing(self.good, run)[:1]:
            why = tests.gap_in(run, test) or "passed before, and is now skipped or does not run"
            return Verdict(Outcome.SKIP, reason=f"{test} {why}")
        return Verdict(Outcome.PASS)

    def broken(self, run: Evidence) -> list[str]:
        """List the tests that fail, and did not."""
        newly = tests.newly_failing(self.good, run)
        covered = {case.id for test in newly if (case := run.case(test))}
        others = (test for test in tests.failing(run) if test not in covered)
        return [*newly, *(test for test in others if tests.result_of(self.good, test) != "fail")]

    def __str__(self) -> str:
        return "any new failure"
