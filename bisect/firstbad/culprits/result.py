"""The answer of `culprit`."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from firstbad.environments.lock import Change
from firstbad.probe.model import SCHEMA, Probe
from firstbad.search.steps import Status


@dataclass(frozen=True)
class Culprit:
    package: str
    last_good: str | None
    """None also for a package that the good environment lacks."""
    first_bad: str | None
    """None also for a package that the bad environment lacks."""
    status: Status
    message: str
    candidates: tuple[str, ...] = ()
    along: tuple[Change, ...] = ()
    """What cannot stay behind when it moves."""


@dataclass(frozen=True)
class Culprits:
    repro: str
    status: Status
    message: str
    culprits: tuple[Culprit, ...] = ()
    changes: tuple[Change, ...] = ()
    """All that differs between the two environments."""
    bad: Probe | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = ()
    probes: tuple[Probe, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return {
            "schema": SCHEMA,
            "status": str(self.status),
            "message": self.message,
            "repro": self.repro,
            "culprits": [asdict(culprit) for culprit in self.culprits],
            "changes": [asdict(change) for change in self.changes],
            "warnings": list(self.warnings),
            "probes": [probe.to_dict() for probe in self.probes],
        }
