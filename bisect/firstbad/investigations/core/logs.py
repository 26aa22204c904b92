"""Read the long records that a run keeps beside its logs, and not in its evidence."""

import json
from collections.abc import Iterator
from typing import Any

from firstbad.model.probe import Probe


def lines_of(probe: Probe, kind: str) -> Iterator[Any]:
    """Read what an instrument that was asked for left beside a run's logs."""
    if probe.logs and (path := probe.logs / f"{kind}.jsonl").exists():
        with path.open() as lines:
            yield from map(json.loads, lines)
