"""Without `--jobs`, decide which probes may run side by side, and which such runs count.

Only a pass that kept to itself is taken from a run in company. So a collision or a slowdown that
nothing has recorded can cost time, but is never taken for a release's failure.
"""

from dataclasses import dataclass, field, replace

from firstbad.model.evidence import Ending, Evidence
from firstbad.model.trial import Trial


@dataclass
class Company:
    _passing: dict[str, bool] = field(default_factory=dict)
    """For each repro, whether its latest run passed. Failures come in stretches."""
    _colliding: set[str] = field(default_factory=set)

    def admits(self, trial: Trial) -> bool:
        name = trial.repro.name
        return self._passing.get(name, False) and not (trial.gpu or name in self._colliding)

    def learn(self, trial: Trial, evidence: Evidence) -> None:
        if not evidence.keeps_to_itself:
            self._colliding.add(trial.repro.name)
        if not trial.control:
            self._passing[trial.repro.name] = _passed(evidence)

    def counts(self, evidence: Evidence) -> bool:
        return evidence.keeps_to_itself and _passed(evidence)

    def second_run(self, trial: Trial, in_company: Evidence, alone: Evidence) -> Evidence:
        """Return the run that was alone, and say so if it hides a failure of the other."""
        if _passed(in_company) or not _passed(alone):
            return alone
        self._colliding.add(trial.repro.name)
        remark = (
            f"{trial.repro.name} on {trial.candidate.package} {trial.candidate.version} passed "
            "alone, and not beside another probe. It is flaky, or the two collided."
        )
        return replace(alone, remarks=(*alone.remarks, remark))


def _passed(evidence: Evidence) -> bool:
    ended_well = all(rank.ending is Ending.OK for rank in evidence.ranks)
    return ended_well and not (evidence.invalid or evidence.unheeded)
