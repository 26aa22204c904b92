"""Decide which runs may be warm starts. The first in each environment is always fresh."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from firstbad.model.evidence import Evidence
from firstbad.model.measure import EVERYTHING, OUTPUT, cost_named
from firstbad.model.trial import Trial

_WORTH_IT = 1.0
"""Seconds of imports."""


@dataclass
class Warmth:
    cold: set[str] = field(default_factory=set)
    """The repros whose runs must all be fresh: they are flaky, or a warm one has disagreed."""

    def allows(self, trial: Trial, earlier: Sequence[Evidence]) -> bool:
        """`earlier` are fresh runs that a warm one can be held against."""
        measure = trial.repro.compare or ""
        cost = cost_named(measure)
        # All runs of one parent share its layout in memory, and lack what its imports print.
        is_sensitive = measure in (OUTPUT, EVERYTHING) or bool(cost and cost.timed)
        # CUDA does not survive a fork, and some libraries start it as they are imported.
        if trial.plain or trial.gpu or is_sensitive or trial.repro.name in self.cold:
            return False
        return any(run.costs.get("import-time", 0) >= _WORTH_IT for run in earlier)
