"""Axes: ordered candidates, each of which gives a trial. A search knows only their positions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import ClassVar, Self

from firstbad.environments.listing.versions import line_start, new_lines
from firstbad.investigations.core.placing import dated, first_trial, transplanted
from firstbad.investigations.core.session import Session
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.trial import Trial
from firstbad.oracles.tests import cause_of
from firstbad.search.boundary import Span
from firstbad.search.steps import Mark, Try
from firstbad.trials.ahead import Guess


def span_of(releases: Sequence[Candidate], good_given: bool = True, bad_given: bool = True) -> Span:
    return Span(len(releases), good_given, bad_given, line_start(releases), new_lines(releases))


def by_lines(span: Span) -> Span:
    """Try the two sides of each line's start first, though a patch release then costs more."""
    return replace(span, odds=dict.fromkeys(span.new_lines, float(span.count)))


def mark_of(probe: Probe) -> Mark:
    return {Outcome.PASS: Mark.GOOD, Outcome.FAIL: Mark.BAD}.get(probe.outcome, Mark.UNTESTABLE)


def kind_of_error(probe: Probe) -> tuple[str, ...]:
    """Return what the releases that fail in one way have in common. Empty if it did not fail."""
    if probe.outcome is Outcome.FAIL:
        return ("the bug",)
    return cause_of(probe.witness) if probe.outcome is Outcome.OTHER and probe.witness else ()


@dataclass
class Axis(ABC):
    session: Session
    candidates: Sequence[Candidate]
    _chosen: dict[int, Probe] = field(default_factory=dict, init=False)
    """Which of the ledger's subjects stands for each position. The verdicts stay in the ledger."""

    has_backports: ClassVar[bool] = False
    """Whether a candidate may have been published after later ones, as on an older line."""
    has_code: ClassVar[bool] = False
    """Whether each candidate's changes can be read without fetching it, for `odds`."""

    @abstractmethod
    def first_probe(self, session: Session, candidate: Candidate, role: Role) -> Probe:
        """Give a candidate its environment and its first run."""

    def first_trial(self, session: Session, candidate: Candidate) -> Trial | None:
        """Say what `first_probe` will run, if that is known. This is called from any thread."""
        return None

    def expect(self, chances: Mapping[int, float], variant: Session | None = None) -> None:
        """Get ready for the positions that may come next, each with its chance."""
        session, probed = variant or self.session, self.probed
        new = {self.candidates[at]: chances[at] for at in chances if at not in probed}
        session.runner.expect(
            Guess(one, partial(self.first_trial, session, one), new[one]) for one in new
        )

    def doubt(self, positions: Sequence[int]) -> bool:
        """Make sure of candidates that it made by a shortcut, and say if any was probed anew."""
        return False

    def odds(self, good: int, bad: int) -> dict[int, float]:
        """Say how likely each position after `good`, up to `bad`, is to bring the bug, if known."""
        return {}

    def over(self, candidates: Sequence[Candidate]) -> Self:
        """Return the axis over other candidates, with what has been run of those."""
        axis, known = replace(self, candidates=candidates), self._chosen.items()
        ran = {self.candidates[position]: probe for position, probe in known}
        axis._chosen = {at: ran[one] for at, one in enumerate(candidates) if one in ran}
        return axis

    def take(self, step: Try, role: Role, variant: Session | None = None) -> None:
        """Run each position of a search's step, for the first time or again.

        A `variant` of the axis's session must share its runs.
        """
        session = variant or self.session

        def run(position: int) -> None:
            if position in self._chosen and session.judge.standing(self._chosen[position].subject):
                session.prober.again(self._chosen[position])
            else:
                own = Role.LINE if step.line_check else role
                self._chosen[position] = self.first_probe(session, self.candidates[position], own)

        session.runner.listener.planned(step.left)
        session.runner.scheduler.map(run, step.positions)

    @property
    def probed(self) -> list[int]:
        judge = self.session.judge
        return sorted(p for p, probe in self._chosen.items() if judge.standing(probe.subject))

    def probe(self, position: int) -> Probe:
        return self.session.judge.current(self._chosen[position])

    def runs(self, position: int) -> list[Probe]:
        return self.session.judge.runs(self._chosen[position])

    def marks(self, start: int, stop: int) -> dict[int, Mark]:
        """Mark each probed position in a stretch, counted from its start."""
        return {p - start: mark_of(self.probe(p)) for p in self.probed if start <= p < stop}

    def all_runs(self, stop: int) -> list[tuple[int, Mark]]:
        return [(p, mark_of(run)) for p in self.probed if p < stop for run in self.runs(p)]


class DatedReleases(Axis):
    """Each release with the other packages as they were on its date."""

    has_backports = True

    def first_probe(self, session: Session, candidate: Candidate, role: Role) -> Probe:
        return dated(session, candidate, role)

    def first_trial(self, session: Session, candidate: Candidate) -> Trial | None:
        return first_trial(session, candidate)


@dataclass
class TransplantedReleases(Axis):
    """Each release in one environment that otherwise stays as it is."""

    into: Lock
    has_backports = True

    def first_probe(self, session: Session, candidate: Candidate, role: Role) -> Probe:
        return transplanted(session.on_a_base(), candidate, self.into, role)

    def first_trial(self, session: Session, candidate: Candidate) -> Trial | None:
        return first_trial(session.on_a_base(), candidate, self.into)

    def marks(self, start: int, stop: int) -> dict[int, Mark]:
        """Also mark the releases between two that have one and the same other error."""
        marks = super().marks(start, stop)
        for low, high in pairwise(sorted(marks)):
            kinds = {kind_of_error(self.probe(start + p)) for p in (low, high)}
            if marks[low] is Mark.UNTESTABLE and len(kinds) == 1 and all(kinds):
                marks |= dict.fromkeys(range(low, high), Mark.UNTESTABLE)
        return marks
