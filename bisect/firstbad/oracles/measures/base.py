"""What the oracles for all measures share.

At first such an oracle asks whether a sample differs from the reference at all. Once it has been
shown two ends that do, it asks which of the two a sample is like.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from firstbad.model.evidence import Evidence
from firstbad.model.measure import EVERYTHING, Measure
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles.oracle import Again, Checks, Oracle, Runs, Sample, Verdict
from firstbad.oracles.signature import Signature

_ANY_FAILURE = Signature()


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    """`skip` while the sample cannot tell."""
    again: Again | None = None
    """The run that it takes before the outcome is believed, if one is still worth making."""
    doubt: str | None = None
    """Why it cannot tell, or what it has had to leave out."""


@dataclass(frozen=True, eq=False)
class Measured(Oracle):
    name: str
    tolerance: float | None = None
    confidence: float = 0.95
    most_pairs: int = 60
    has_control: bool = False
    fewest: int = 0
    """So many runs, even where fewer would do."""
    known: Mapping[str, Outcome] = field(default_factory=dict)
    """The subjects that a direct comparison has settled, and the reference."""

    compares = True

    @abstractmethod
    def reads(self, run: Evidence) -> bool:
        """Whether a run has the measure."""

    @abstractmethod
    def decide(self, sample: Sample, fewest: int = 0) -> Decision:
        """Say whether a sample shows the change, from at least `fewest` runs."""

    @abstractmethod
    def between(self, low: Sample, high: Sample, earlier: Sequence[Sample] = ()) -> Self:
        """Return the oracle for the change from one to the other. `earlier` ones lack it too."""

    @abstractmethod
    def unbounded(self) -> Self:
        """Return the oracle for any change, which can still see a part of this one's."""

    @abstractmethod
    def level(self, sample: Sample) -> float:
        """Estimate how much of the change a sample has: 0 at the low end, 1 at the high one."""

    @abstractmethod
    def apart(self, low: Sample, high: Sample) -> bool:
        """Whether enough of the change seems to lie between two samples to look for it."""

    @abstractmethod
    def measure(self, sample: Sample) -> Measure:
        """Put a sample beside its reference."""

    @abstractmethod
    def spread(self, sample: Sample) -> tuple[str, Sequence[float]]:
        """Return a unit, and one number for each run, to plot."""

    def judge(self, run: Evidence, controls: Runs = (), sample: Sample | None = None) -> Verdict:
        verdict = _ANY_FAILURE.judge(run)
        if verdict.outcome is Outcome.FAIL:
            return replace(verdict, outcome=Outcome.OTHER)
        if verdict.outcome is not Outcome.PASS or not sample:
            return verdict
        if not self.reads(run):
            return Verdict(Outcome.SKIP, reason=f"It has no {self.name}.")
        decision = self._decided(sample)
        if decision.outcome is not Outcome.FAIL:
            reason = decision.doubt if decision.outcome is Outcome.SKIP else None
            return Verdict(decision.outcome, reason=reason)
        shared = sample.control and self._shares_it(sample.control, sample)
        outcome = Outcome.OTHER if shared else Outcome.FAIL
        return Verdict(outcome, reason=f"{self.name}: {self.measure(sample)}")

    def judge_control(self, run: Evidence, sample: Sample | None) -> Verdict:
        verdict = self.judge(run)
        if verdict.outcome is not Outcome.PASS or not (sample and sample.control):
            return verdict
        if self._shares_it(sample.control, sample):
            return Verdict(Outcome.FAIL, reason=f"{self.name}: {self.measure(sample.control)}")
        decision = self.unbounded().decide(sample.control)
        is_open = decision.outcome is Outcome.SKIP
        return Verdict(Outcome.SKIP, reason=decision.doubt) if is_open else verdict

    def again(
        self, runs: Runs, controls: Runs, checks: Checks, sample: Sample | None = None
    ) -> Again | None:
        if not (sample and sample.runs):
            return super().again(runs, controls, checks)
        decision = self._decided(sample)
        if checks.control and self.has_control and decision.outcome is Outcome.FAIL:
            if not sample.control:
                return Again(1, control=True, paired=True)
            is_sound = sample.control.runs and sample.control.references
            if is_sound and self.unbounded().decide(sample.control).again:
                return Again(1, control=True, paired=True)
        if sample.subject in self.known or len(runs) > len(sample.runs) + 2:  # it keeps failing
            return None
        wanted = checks.passes if decision.outcome is Outcome.PASS else checks.failures
        return self.decide(sample, wanted).again

    def awaits_comparison(self, probe: Probe, has_reference: bool) -> bool:
        if self.name == EVERYTHING:  # it has no reference, and its pairs are not news
            return probe.role is Role.MEASURE
        return has_reference or probe.outcome is Outcome.PASS

    def fault(self, run: Evidence) -> str | None:
        return _ANY_FAILURE.fault(run)

    def is_sound(self, run: Evidence) -> bool:
        return _ANY_FAILURE.judge(run).outcome is Outcome.PASS and self.reads(run)

    def knowing(self, outcomes: Mapping[str, Outcome]) -> Self:
        return replace(self, known={**self.known, **outcomes})

    def __str__(self) -> str:
        return f"a change in {self.name}"

    def _decided(self, sample: Sample) -> Decision:
        known = self.known.get(sample.subject)
        return Decision(known) if known else self.decide(sample)

    def _shares_it(self, control: Sample, sample: Sample) -> bool:
        """Whether the control has changed as well."""
        return self.unbounded().decide(control).outcome is Outcome.FAIL
