"""Try group after group of cuts, until none is left or the time is up."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from firstbad.environments.uv import Unbuildable
from firstbad.investigations.shrinking import cuts
from firstbad.investigations.shrinking.passes import Passes, texts_of
from firstbad.investigations.shrinking.sides import Shown, Sides
from firstbad.model.errors import MachineFault
from firstbad.model.needed import needed_files
from firstbad.model.repro import Repro
from firstbad.oracles.oracle import Checks
from firstbad.search.reduce import after_failing, next_group

_SLOWER = 5
"""A try that takes this many times as long as the original has hung."""
_LEAST_TIMEOUT = 10
_FAULTS_IN_A_ROW = 3
_AT_THE_END = Checks(passes=2, failures=2)


@dataclass
class Shrinker:
    """Each try follows from the outcomes before it, so stored runs lead to where it stopped."""

    sides: Sides
    deadline: float
    keep: Callable[[Shown], None]
    """Is given each new best result."""
    _is_replay: bool
    """Whether the latest runs came from the store. Those take nothing from the budget."""
    tries: int = 0
    finished: bool = False
    _steps: list[Shown] = field(default_factory=list)
    _faults: int = 0
    _reserve: float = 0.0

    def shrink(self, start: Shown) -> Shown | None:
        """Return the smallest that shows the bug twice more. None if not even `start` does."""
        self._steps = [start]
        learned: dict[str, float] = {}
        while not self.finished and self._has_time():
            count = len(self._steps)
            if self._round(learned) and count == len(self._steps):
                self.finished = True
            # What was needed may be spare now. So each is tried once more, nearly alone.
            learned = dict.fromkeys(learned, cuts.LIKELY_NEEDED)
        for step in reversed(self._steps):
            if shown := self._try(step.repro, _AT_THE_END):
                self.finished &= step is self._steps[-1]
                return shown
        return None

    def _round(self, learned: dict[str, float]) -> bool:
        """Go on until each cut that is left has failed alone. False if the time ran out first."""
        passes = self._passes()
        while group := next_group(passes.cuts, learned):
            if not self._has_time():
                return False
            edited = passes.without(group)
            self.tries += 1
            if edited != self._steps[-1].repro and (shown := self._try(edited, Checks())):
                self._steps.append(shown)
                if not self._is_replay:
                    self.keep(shown)
                passes = self._passes()
            else:
                learned |= after_failing(group)
        return True

    def _passes(self) -> Passes:
        best = self._steps[-1]
        needed = needed_files(best.repro, [best.good.evidence, best.bad.evidence])
        path = best.bad.witness.path if best.bad.witness else ()
        return Passes(best.repro, needed, path, self.sides.spare(best.repro))

    def _try(self, repro: Repro, checks: Checks) -> Shown | None:
        runs = [probe.evidence for probe in (self.sides.good, self.sides.bad) if probe.evidence]
        ledger = self.sides.planner.ledger.apart(() if checks is _AT_THE_END else runs)
        began, usual = time.monotonic(), max(run.longest for run in runs if not run.timed_out)
        timeout = min(repro.timeout, max(round(_SLOWER * usual), _LEAST_TIMEOUT))
        try:
            shown = self.sides.shows(replace(repro, timeout=timeout), ledger, checks)
            self._faults = 0
        except Unbuildable:
            shown = None
        except MachineFault:  # a cut may well cause one, as by a loop that fills the memory
            shown, self._faults = None, self._faults + 1
            if self._faults >= _FAULTS_IN_A_ROW:
                raise
        probes, seconds = ledger.probes(repro), time.monotonic() - began
        self._is_replay = all(probe.cached for probe in probes) if probes else self._is_replay
        if self._is_replay:
            self.deadline += seconds
        else:
            self._reserve = 2 * seconds if shown else max(self._reserve, seconds)
        return shown and replace(shown, repro=repro)

    def _has_time(self) -> bool:
        """Whether one more try fits, and the runs that confirm the result."""
        return self._is_replay or time.monotonic() + self._reserve < self.deadline


def lines_of(repro: Repro) -> int:
    return sum(len(text.splitlines()) for text in texts_of(repro).values())
