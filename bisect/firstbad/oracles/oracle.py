"""What every oracle does: judge a run, and say when one run is not enough."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from firstbad.model.evidence import Evidence, RankEvidence
from firstbad.model.probe import Outcome, Probe
from firstbad.oracles.resemblance import Likeness

Runs = Sequence[Evidence]


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    witness: RankEvidence | None = None
    """On `fail` the rank that shows the signature; otherwise the cause, if there is one."""
    reason: str | None = None
    """Where no rank says why."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The sound runs of a repro in one environment, and those of a reference to compare with."""

    subject: str
    runs: Runs
    references: Runs
    pairs: Sequence[tuple[Evidence, Evidence]] = ()
    """A run of the reference and one of its own, made one right after the other."""
    tries: int = 0
    """How many pairs were made, spoiled ones included."""
    control: "Sample | None" = None


@dataclass(frozen=True)
class Checks:
    """What it takes to believe an outcome."""

    passes: int = 1
    """How many runs, for a pass."""
    failures: int = 1
    """How many, for any other outcome."""
    control: bool = False
    """Whether a failure needs the repro's control too."""


@dataclass(frozen=True)
class Again:
    """An oracle's request for more runs: of the trial itself, or of its control."""

    runs: int
    control: bool = False
    paired: bool = False
    """Whether each needs a run of the reference beside it."""


class Oracle(ABC):
    """Pure and frozen. Its `str` says what it takes for the bug."""

    compares: ClassVar[bool] = False
    """Whether a run can only be judged beside those of a reference. It is then a `Measured`."""

    @abstractmethod
    def judge(self, run: Evidence, controls: Runs = (), sample: Sample | None = None) -> Verdict:
        """Judge one run. `controls` are the runs of its control in the same environment."""

    @abstractmethod
    def fault(self, run: Evidence) -> str | None:
        """Say what the machine did to a run, if that makes it no evidence."""

    def judge_control(self, run: Evidence, sample: Sample | None) -> Verdict:
        """Judge a run of the control."""
        return self.judge(run)

    def awaits_comparison(self, probe: Probe, has_reference: bool) -> bool:
        """Whether a new run's outcome means nothing until it has been compared."""
        return False

    @property
    def timed(self) -> bool:
        """Whether its runs must be made in pairs, now and alone."""
        return False

    @property
    def needs_fresh_starts(self) -> bool:
        """Whether a warm start could change what it looks at."""
        return self.timed

    @property
    def followed(self) -> str | None:
        """The test whose ending it takes for that of a whole run."""
        return None

    @property
    def takes_whole_runs(self) -> bool:
        """Whether it judges by how a run ended, so that a suite is better followed test by test."""
        return self.followed is None and not self.compares

    @property
    def learning(self) -> bool:
        """Whether it has yet to be shown what the bug looks like."""
        return False

    @property
    def has_learned(self) -> bool:
        """Whether it knows the bug from a run, and not from the user."""
        return False

    def learn(self, run: Evidence) -> Self:
        """Return the oracle that knows the bug from this failing run."""
        return self

    def trusting(self) -> Self:
        """Return the oracle that takes even a failure of the set-up's kind for the bug."""
        return self

    def likeness(self, run: Evidence, reference: Evidence) -> Likeness:
        """Say whether two runs that it fails show one bug."""
        return Likeness.SAME

    def narrowed(self, reference: Evidence) -> Self:
        """Return the oracle for which a failure of another kind than this one is not the bug."""
        return self

    def again(
        self, runs: Runs, controls: Runs, checks: Checks, sample: Sample | None = None
    ) -> Again | None:
        """Ask for the runs that are missing. Once both outcomes have shown, more tell nothing."""
        outcomes = [self.judge(run, controls).outcome for run in runs]
        wanted = checks.passes if min(outcomes, key=weight) is Outcome.PASS else checks.failures
        if len(runs) >= wanted or is_flaky(outcomes):
            return None
        return Again(wanted - len(runs))


@dataclass(frozen=True)
class Wrapper(Oracle):
    """An oracle that leaves the bug's looks to another one."""

    oracle: Oracle

    def shown(self, run: Evidence) -> Evidence:
        """Return what the inner oracle gets to see of a run."""
        return run

    def fault(self, run: Evidence) -> str | None:
        return self.oracle.fault(run)

    @property
    def learning(self) -> bool:
        return self.oracle.learning

    @property
    def has_learned(self) -> bool:
        return self.oracle.has_learned

    @property
    def followed(self) -> str | None:
        return self.oracle.followed

    def learn(self, run: Evidence) -> Self:
        return replace(self, oracle=self.oracle.learn(self.shown(run)))

    def likeness(self, run: Evidence, reference: Evidence) -> Likeness:
        return self.oracle.likeness(self.shown(run), self.shown(reference))

    def narrowed(self, reference: Evidence) -> Self:
        return replace(self, oracle=self.oracle.narrowed(self.shown(reference)))

    def __str__(self) -> str:
        return str(self.oracle)


def weight(outcome: Outcome) -> int:
    """Sort the runs of one trial: a failure decides, then a pass, then anything else."""
    return {Outcome.FAIL: 0, Outcome.PASS: 1}.get(outcome, 2)


def is_flaky(outcomes: Iterable[Outcome]) -> bool:
    return {Outcome.PASS, Outcome.FAIL} <= set(outcomes)
