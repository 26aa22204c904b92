"""Choose the oracle for a measure, and list the measures that some runs have."""

from collections import defaultdict
from collections.abc import Iterator

from firstbad.model.evidence import Evidence
from firstbad.model.measure import COSTS, OUTPUT, cost_named
from firstbad.oracles.measures.base import Measured
from firstbad.oracles.measures.growth import Growth
from firstbad.oracles.measures.values import Values


def oracle_for(name: str, tolerance: float | None) -> Measured:
    return Growth(name, tolerance) if cost_named(name) else Values(name, tolerance)


def measures_in(run: Evidence, *others: Evidence) -> Iterator[str]:
    """Name them, the most telling first. Of series with the same values in each run, only one."""
    values: dict[str, list[object]] = defaultdict(list)
    for at, one in enumerate((run, *others)):
        for series in one.series:
            values[series.name].append((at, series.rank, series.written or repr(series.values)))
    seen = set()
    names = dict.fromkeys(series.name for series in run.series)
    for name in sorted(names, key=lambda name: ("loss" not in name, len(name))):
        if not cost_named(name) and name != OUTPUT and tuple(values[name]) not in seen:
            seen.add(tuple(values[name]))
            yield name
    yield OUTPUT
    yield from (name for name in COSTS if name in run.costs)
