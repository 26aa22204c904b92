"""Choose the oracle for a measure, and list the measures that some runs have."""

from collections.abc import Iterator

from firstbad.model.evidence import Evidence
from firstbad.model.measure import COSTS, OUTPUT, cost_named
from firstbad.oracles.measures.base import Measured
from firstbad.oracles.measures.growth import Growth
from firstbad.oracles.measures.values import Values


def oracle_for(name: str, tolerance: float | None) -> Measured:
    return Growth(name, tolerance) if cost_named(name) else Values(name, tolerance)


def measures_in(run: Evidence) -> Iterator[str]:
    """Name them, the most telling first. Of series with the same values, only one."""
    seen: set[str] = set()
    for series in sorted(run.series, key=lambda one: ("loss" not in one.name, len(one.name))):
        values = repr(series.values)
        if (
            not cost_named(series.name)
            and series.name != OUTPUT
            and seen.isdisjoint([series.name, values])
        ):
            seen |= {series.name, values}
            yield series.name
    yield OUTPUT
    yield from (name for name in COSTS if name in run.costs)
