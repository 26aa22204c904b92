"""The candidates of one search, and every run that each has had."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from firstbad.probe.model import Probe, Role
from firstbad.probe.prober import Prober
from firstbad.releases.model import Candidate
from firstbad.search.steps import Try, Verdict
from firstbad.signature import Outcome

FirstProbe = Callable[[Candidate, Role], Probe]

_VERDICTS = {Outcome.PASS: Verdict.GOOD, Outcome.FAIL: Verdict.BAD}


def verdict_of(probe: Probe) -> Verdict:
    return _VERDICTS.get(probe.outcome, Verdict.UNTESTABLE)


class Track:
    def __init__(
        self,
        prober: Prober,
        candidates: Sequence[Candidate],
        first: FirstProbe,
        prepare: Callable[..., None] | None = None,
    ) -> None:
        """`first` gives a candidate its environment and its first run; `prepare` works ahead."""
        self.prober = prober
        self.candidates = candidates
        self.runs: dict[int, list[Probe]] = {}
        self.discounted: set[int] = set()
        """Positions whose failure has turned out not to be this bug."""
        self._first = first
        self._prepare = prepare

    def foresee(self, positions: Collection[int]) -> None:
        """One of these comes next. Resolving mostly waits, but a build in vain costs a core."""
        workspace = self.prober.workspace
        build = len(positions) == 1 or workspace.machines.has_idle_core(self.prober.repro)
        if self._prepare:
            new = (self.candidates[position] for position in positions if position not in self.runs)
            workspace.background.plan(partial(self._prepare, one, build=build) for one in new)

    def take(self, step: Try, role: Role) -> None:
        workspace = self.prober.workspace
        workspace.listener.planned(step.left)
        role = Role.LINE if step.line_check else role
        workspace.map(lambda position: self.run(position, role), step.positions)

    def run(self, position: int, role: Role = Role.REPEAT) -> Probe:
        if position in self.runs:
            self.runs[position].append(self.prober.again(self.runs[position][0]))
        else:
            self.runs[position] = [self._first(self.candidates[position], role)]
        return self.runs[position][-1]

    def telling(self, position: int) -> Probe:
        """A failure if it ever had one, else a pass if it ever had one."""
        order = [Verdict.BAD, Verdict.GOOD, Verdict.UNTESTABLE]
        return min(self.runs[position], key=lambda probe: order.index(verdict_of(probe)))

    def seen(self, start: int, stop: int) -> dict[int, Verdict]:
        """Each probed position in a stretch, counted from its start."""
        probed = (position for position in self.runs if start <= position < stop)
        return {p - start: self._verdict(p, self.telling(p)) for p in probed}

    def all_runs(self, stop: int) -> list[tuple[int, Verdict]]:
        return [(p, self._verdict(p, run)) for p in self.runs if p < stop for run in self.runs[p]]

    def wavering(self) -> int | None:
        """A position whose one environment has both passed and failed."""
        both = {Outcome.PASS, Outcome.FAIL}
        return next((p for p, runs in self.runs.items() if both <= {r.outcome for r in runs}), None)

    def _verdict(self, position: int, probe: Probe) -> Verdict:
        return Verdict.UNTESTABLE if position in self.discounted else verdict_of(probe)
