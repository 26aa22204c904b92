"""Without `--jobs`, decide which probes may run side by side, and which such runs count.

Copy-on-write sandboxes keep probes apart in all but the load on the machine. So a failure in
company only steers a search: a slowdown can cost time, but is never taken for a release's failure.
"""

from dataclasses import dataclass, field, replace

from firstbad.model.evidence import Ending, Evidence
from firstbad.model.sandbox import Rights, Sandbox
from firstbad.model.trial import Beside, Trial


@dataclass
class Company:
    in_stretches: bool = False
    """Whether outcomes come in stretches, as in a sweep, so that a pass is likely after a pass."""
    _passing: dict[str, bool] = field(default_factory=dict)
    """For each repro that has run, whether its latest run passed."""
    _alone: set[str] = field(default_factory=set)

    def admits(self, trial: Trial, is_early: bool) -> bool:
        """Whether it is safe beside others, and unlikely to have to be made again for that."""
        name = trial.repro.name
        if name not in self._passing or name in self._alone or not may_have_company(trial):
            return False
        is_likely_to_pass = trial.control or (self.in_stretches and self._passing[name])
        return is_early or is_likely_to_pass or trial.beside is Beside.ANY

    def learn(self, trial: Trial, evidence: Evidence) -> None:
        # A hang in company is waited out twice.
        may_hang = evidence.timed_out and not self.in_stretches
        if may_hang or evidence.sandbox is not Sandbox.COPY_ON_WRITE:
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


def may_have_company(trial: Trial) -> bool:
    is_closed = trial.rights == Rights() and not (trial.gpu or trial.existing)
    return is_closed and trial.beside is not Beside.NONE


def will_do(run: Evidence, trial: Trial) -> bool:
    """Whether a trial can take a run, given the shortcuts that this was made with."""
    if (run.warm and not trial.warm) or (run.brief and not trial.brief):
        return False
    if not run.crowded:
        return True
    is_taken = trial.beside is Beside.ANY or (trial.beside is Beside.A_PASS and passed(run))
    return is_taken and not run.timed_out


def passed(evidence: Evidence) -> bool:
    ended_well = all(rank.ending is Ending.OK for rank in evidence.ranks)
    return ended_well and not (evidence.invalid or evidence.unheeded)
