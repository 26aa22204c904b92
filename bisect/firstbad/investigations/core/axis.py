"""Axes: ordered candidates, each of which gives a trial. A search knows only their positions."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import ClassVar, Self

from firstbad.environments.listing.versions import line_start, new_lines
from firstbad.investigations.core.planner import Planner
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles.tests import cause_of
from firstbad.search.boundary import Span
from firstbad.search.steps import Mark, Try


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
    planner: Planner
    candidates: Sequence[Candidate]
    _chosen: dict[int, Probe] = field(default_factory=dict, init=False)
    """Which of the ledger's subjects stands for each position. The verdicts stay in the ledger."""

    has_backports: ClassVar[bool] = False
    """Whether a candidate may have been published after later ones, as on an older line."""
    has_code: ClassVar[bool] = False
    """Whether each candidate's changes can be read without fetching it, for `odds`."""

    @abstractmethod
    def first_probe(self, candidate: Candidate, role: Role) -> Probe:
        """Give a candidate its environment and its first run."""

    def prefetch(self, positions: Collection[int]) -> None:  # noqa: B027
        """Get ready for one of these to come next."""

    def odds(self, good: int, bad: int) -> dict[int, float]:
        """Say how likely each position after `good`, up to `bad`, is to bring the bug, if known."""
        return {}

    def over(self, candidates: Sequence[Candidate]) -> Self:
        """Return the axis over other candidates, with what has been run of those."""
        axis, known = replace(self, candidates=candidates), self._chosen.items()
        ran = {self.candidates[position]: probe for position, probe in known}
        axis._chosen = {at: ran[one] for at, one in enumerate(candidates) if one in ran}
        return axis

    def take(self, step: Try, role: Role) -> None:
        """Run each position of a search's step, for the first time or again."""
        ledger = self.planner.ledger

        def run(position: int) -> None:
            if position in self._chosen and ledger.stands(self._chosen[position]):
                ledger.again(self._chosen[position])
            else:
                own = Role.LINE if step.line_check else role
                self._chosen[position] = self.first_probe(self.candidates[position], own)

        ledger.listener.planned(step.left)
        ledger.scheduler.map(run, step.positions)

    @property
    def probed(self) -> list[int]:
        return sorted(p for p, probe in self._chosen.items() if self.planner.ledger.stands(probe))

    def probe(self, position: int) -> Probe:
        return self.planner.ledger.current(self._chosen[position])

    def runs(self, position: int) -> list[Probe]:
        return self.planner.ledger.runs(self._chosen[position])

    def marks(self, start: int, stop: int) -> dict[int, Mark]:
        """Mark each probed position in a stretch, counted from its start."""
        return {p - start: mark_of(self.probe(p)) for p in self.probed if start <= p < stop}

    def all_runs(self, stop: int) -> list[tuple[int, Mark]]:
        return [(p, mark_of(run)) for p in self.probed if p < stop for run in self.runs(p)]


class DatedReleases(Axis):
    """Each release with the other packages as they were on its date."""

    has_backports = True

    def first_probe(self, candidate: Candidate, role: Role) -> Probe:
        return self.planner.dated(candidate, role)

    def prefetch(self, positions: Collection[int]) -> None:
        planner, scheduler = self.planner, self.planner.ledger.scheduler
        # Resolving mostly waits, but a build in vain costs a core.
        build = len(positions) == 1 or scheduler.machines.has_idle_core(planner.repro)
        new = (self.candidates[position] for position in positions if position not in self._chosen)
        scheduler.prefetch(partial(planner.prefetch, one, build=build) for one in new)


@dataclass
class TransplantedReleases(Axis):
    """Each release in one environment that otherwise stays as it is."""

    into: Lock
    has_backports = True

    def first_probe(self, candidate: Candidate, role: Role) -> Probe:
        return self.planner.transplanted(candidate, self.into, role)

    def marks(self, start: int, stop: int) -> dict[int, Mark]:
        """Also mark the releases between two that have one and the same other error."""
        marks = super().marks(start, stop)
        for low, high in pairwise(sorted(marks)):
            kinds = {kind_of_error(self.probe(start + p)) for p in (low, high)}
            if marks[low] is Mark.UNTESTABLE and len(kinds) == 1 and all(kinds):
                marks |= dict.fromkeys(range(low, high), Mark.UNTESTABLE)
        return marks
