"""Decide which shortcuts a run may take. Pure.

A run is hasty if it starts warm or shares the machine. Such a run may steer a search or be a
repeat. What an answer rests on has a run from a fresh start, and one that was alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from firstbad.investigations.core.judge import Judge
from firstbad.model.evidence import Ending, Evidence, RankEvidence
from firstbad.model.probe import Outcome
from firstbad.model.trial import Beside, Trial

_WORTH_IT, _WITH_TORCH = 1.0, 0.5
"""The seconds of imports that make a warm start pay. torch also takes long to end."""
_SHARE = 0.25
"""For a guide, their least share of a run."""


@dataclass(frozen=True)
class Haste:
    judge: Judge
    only_guides: bool
    like: Sequence[Evidence]
    """Both are those of a `Prober`."""

    @property
    def guides(self) -> bool:
        """Nothing may be learned from a run that only guides, nor measured against it."""
        oracle = self.judge.oracle
        return self.only_guides and not (oracle.learning or oracle.compares)

    def allowed(self, trial: Trial) -> Trial:
        """Return the trial with the shortcuts that its next run may take."""
        earlier, guides = self.judge.with_twins(trial.subject), self._may_guide(trial)
        warm = self._may_be_warm(trial) and self._gains_by_it(trial, earlier, guides)
        warm = warm and not (earlier and trial.lock.edits)  # a proof rests on these
        brief = warm and not trial.repro.keep and self._shows_in_the_script()
        beside = self._beside(trial, earlier)
        return replace(trial, warm=warm, brief=brief, guides=guides, beside=beside)

    def is_vouched_for(self, subject: str) -> bool:
        """Whether it has had a fresh run and a lone one, if it has had any."""
        runs = self.judge.with_twins(subject)
        return not (runs and (all(run.warm for run in runs) or all(run.crowded for run in runs)))

    def disagree(self, run: Evidence, others: Sequence[Evidence]) -> bool:
        judge = self.judge.oracle.judge
        return bool(others) and all(judge(one).outcome is not judge(run).outcome for one in others)

    def _may_be_warm(self, trial: Trial) -> bool:
        # CUDA does not survive a fork, and some libraries start it as they are imported.
        if trial.plain or trial.gpu or trial.control or trial.afresh:
            return False
        return not (self.judge.habits.is_cold or self.judge.oracle.needs_fresh_starts)

    def _gains_by_it(self, trial: Trial, earlier: Sequence[Evidence], guides: bool) -> bool:
        """A repeat needs a fresh run to be held against. A guide may need one later, at a price."""
        least = _WITH_TORCH if "torch" in trial.lock.versions else _WORTH_IT
        if guides and not earlier:
            fresh = (run for run in self._runs() if not run.warm)
            return any(_imports(run) >= max(least, _SHARE * run.seconds) for run in fresh)
        fresh = (run for run in earlier if not run.warm)
        return any(_imports(run) >= least for run in [*fresh] or self.like)

    def _shows_in_the_script(self) -> bool:
        """Whether the bug is known for an exception, which nothing at exit can bring or undo."""
        oracle = self.judge.oracle
        verdicts = (oracle.judge(run) for run in self._runs() if not run.warm)
        witnesses = [one.witness for one in verdicts if one.outcome is Outcome.FAIL]
        if oracle.learning or not (witnesses and oracle.takes_whole_runs):
            return False
        return all(map(_is_raised_by_the_script, witnesses))

    def _runs(self) -> list[Evidence]:
        entries = (one for one in [*self.judge.ledger.entries] if not one.is_a_control)
        return [one.probe.evidence for one in entries if one.probe.evidence]

    def _may_guide(self, trial: Trial) -> bool:
        ledger = self.judge.ledger
        was_doubted = any(entry.id in ledger.struck for entry in ledger.of(trial.subject))
        return self.guides and not was_doubted

    def _beside(self, trial: Trial, earlier: Sequence[Evidence]) -> Beside:
        if self.judge.habits.is_cold or self.judge.oracle.compares or trial.afresh or self.like:
            return Beside.NONE
        if trial.control:
            return Beside.A_PASS
        if earlier:
            return Beside.NONE if all(run.crowded for run in earlier) else Beside.ANY
        return Beside.ANY if self._may_guide(trial) else trial.beside


def _imports(run: Evidence) -> float:
    return run.costs.get("import-time", 0.0)


def _is_raised_by_the_script(rank: RankEvidence | None) -> bool:
    if not (rank and rank.ending is Ending.EXCEPTION and rank.frames):
        return False
    return rank.frames[0].in_repro and rank.frames[0].function == "<module>"
