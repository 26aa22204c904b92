"""The oracle for a repro with a control: a variant that must pass where the repro fails."""

from dataclasses import dataclass, replace
from typing import Self

from firstbad.model.evidence import Evidence
from firstbad.model.probe import Outcome
from firstbad.oracles.oracle import Again, Checks, Oracle, Runs, Sample, Verdict
from firstbad.oracles.resemblance import Likeness


@dataclass(frozen=True)
class Controlled(Oracle):
    """Judges as `oracle` does, but a failure that the control shares is not this bug."""

    oracle: Oracle

    def judge(self, run: Evidence, controls: Runs = (), sample: Sample | None = None) -> Verdict:
        verdict = self.oracle.judge(run)
        if self._fails([run]) and self._fails(controls):
            return replace(verdict, outcome=Outcome.OTHER)
        return verdict

    def again(
        self, runs: Runs, controls: Runs, checks: Checks, sample: Sample | None = None
    ) -> Again | None:
        if checks.control and self._fails(runs):
            again = self.oracle.again(controls, (), Checks(checks.passes)) if controls else Again(1)
            if again:
                return replace(again, control=True)
        return super().again(runs, controls, checks)

    def fault(self, run: Evidence) -> str | None:
        return self.oracle.fault(run)

    @property
    def learning(self) -> bool:
        return self.oracle.learning

    def learn(self, run: Evidence) -> Self:
        return replace(self, oracle=self.oracle.learn(run))

    def likeness(self, run: Evidence, reference: Evidence) -> Likeness:
        return self.oracle.likeness(run, reference)

    def narrowed(self, reference: Evidence) -> Self:
        return replace(self, oracle=self.oracle.narrowed(reference))

    def __str__(self) -> str:
        return str(self.oracle)

    def _fails(self, runs: Runs) -> bool:
        return any(self.oracle.judge(run).outcome is Outcome.FAIL for run in runs)
