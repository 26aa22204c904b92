"""Without `--jobs`, decide which probes may run side by side, and which such runs count.

Copy-on-write sandboxes keep probes apart in all but the load on the machine. So only a pass is
taken from a run in company: a slowdown can cost time, but is never taken for a release's failure.
"""

from dataclasses import dataclass, field, replace

from firstbad.model.evidence import Ending, Evidence
from firstbad.model.sandbox import Rights, Sandbox
from firstbad.model.trial import Trial


@dataclass
class Company:
    _passing: dict[str, bool] = field(default_factory=dict)
    """For each repro, whether its latest run passed. Failures come in stretches."""
    _alone: set[str] = field(default_factory=set)

    def admits(self, trial: Trial) -> bool:
        name, is_closed = trial.repro.name, trial.rights == Rights()
        return (
            is_closed and self._passing.get(name, False) and not (trial.gpu or name in self._alone)
        )

    def learn(self, trial: Trial, evidence: Evidence) -> None:
        if evidence.sandbox is not Sandbox.COPY_ON_WRITE:
            self._alone.add(trial.repro.name)
        if not trial.control:
            self._passing[trial.repro.name] = passed(evidence)

    def second_run(self, trial: Trial, in_company: Evidence, alone: Evidence) -> Evidence:
        """Return the run that was alone, and say so if it hides a failure of the other."""
        if passed(in_company) or not passed(alone):
            return alone
        self._alone.add(trial.repro.name)
        remark = (
            f"{trial.repro.name} on {trial.candidate.package} {trial.candidate.version} passed "
            "alone, and not beside another probe. It is flaky, or needs the whole machine."
        )
        return replace(alone, remarks=(*alone.remarks, remark))


def passed(evidence: Evidence) -> bool:
    ended_well = all(rank.ending is Ending.OK for rank in evidence.ranks)
    return ended_well and not (evidence.invalid or evidence.unheeded)
