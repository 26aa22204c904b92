"""An oracle that leaves the bug's looks to another one."""

from dataclasses import dataclass, replace
from typing import Self

from firstbad.model.evidence import Evidence
from firstbad.oracles.oracle import Oracle
from firstbad.oracles.resemblance import Likeness


@dataclass(frozen=True)
class Wrapper(Oracle):
    oracle: Oracle

    def shown(self, run: Evidence) -> Evidence:
        """Return what the inner oracle gets to see of a run."""
        return run

    def fault(self, run: Evidence) -> str | None:
        return self.oracle.fault(run)

    @property
    def learning(self) -> bool:
        return self.oracle.learning

    def learn(self, run: Evidence) -> Self:
        return replace(self, oracle=self.oracle.learn(self.shown(run)))

    def likeness(self, run: Evidence, reference: Evidence) -> Likeness:
        return self.oracle.likeness(self.shown(run), self.shown(reference))

    def narrowed(self, reference: Evidence) -> Self:
        return replace(self, oracle=self.oracle.narrowed(self.shown(reference)))

    def __str__(self) -> str:
        return str(self.oracle)
