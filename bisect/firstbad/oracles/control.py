"""The oracle for a repro with a control: a variant that must pass where the repro fails."""

from dataclasses import dataclass, replace

from firstbad.model.evidence import Evidence
from firstbad.model.probe import Outcome
from firstbad.oracles.oracle import Again, Checks, Runs, Sample, Verdict, Wrapper


@dataclass(frozen=True)
class Controlled(Wrapper):
    """Judges as `oracle` does, but a failure that the control shares is not this bug."""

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

    def _fails(self, runs: Runs) -> bool:
        return any(self.oracle.judge(run).outcome is Outcome.FAIL for run in runs)
