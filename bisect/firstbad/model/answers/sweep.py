"""The answer of a sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from firstbad.model.basics.serial import SCHEMA, as_json
from firstbad.model.measure import Measure, Spread
from firstbad.model.probe import Hint, Outcome, Probe, Probed


@dataclass(frozen=True)
class Sweep(Probed):
    outcomes: Mapping[str, Sequence[Probe]]
    """For each repro, the probe that counts for each release, oldest first."""
    requirements: Mapping[str, str]
    """For each repro that some release fails, a requirement that avoids those."""
    warnings: tuple[str, ...]
    probes: tuple[Probe, ...] = field(repr=False)
    measures: Mapping[str, Measure] = field(default_factory=dict)
    """For each repro with `compare`: its reference, and the first release that differs."""
    spreads: Mapping[str, Spread] = field(default_factory=dict, repr=False)
    hint: Hint | None = None

    @property
    def measure(self) -> Measure | None:
        return next(iter(self.measures.values()), None)

    @property
    def affected(self) -> dict[str, list[tuple[str, str]]]:
        """For each repro, the first and last release of each unbroken run of failures."""
        return {repro: _ranges(probes) for repro, probes in self.outcomes.items()}

    @property
    def untestable(self) -> dict[str, list[str]]:
        return {
            repro: [probe.version for probe in probes if not probe.outcome.testable]
            for repro, probes in self.outcomes.items()
        }

    @property
    def definite(self) -> bool:
        """Whether every repro had at least one testable release."""
        return all(any(p.outcome.testable for p in probes) for probes in self.outcomes.values())

    def to_dict(self) -> dict[str, Any]:
        keys = "affected untestable requirements measure measures hint warnings stand_ins probes"
        return as_json(self, keys, schema=SCHEMA)


def _ranges(probes: Sequence[Probe]) -> list[tuple[str, str]]:
    runs = (list(run) for _, run in groupby(probes, lambda probe: probe.outcome))
    return [(run[0].version, run[-1].version) for run in runs if run[0].outcome is Outcome.FAIL]
