"""The answer of `culprit`."""

from dataclasses import dataclass, field
from typing import Any

from firstbad.model.answers.bisection import Failing, Finding, Status, Swap
from firstbad.model.answers.hint import Hint
from firstbad.model.basics.serial import SCHEMA, as_json
from firstbad.model.measure import Measure
from firstbad.model.packages.lock import PackageChange
from firstbad.model.probe import Probe

Boundary = tuple[Probe | None, Probe | None]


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
    along: tuple[PackageChange, ...] = ()
    """What cannot stay behind when it moves."""
    tests: tuple[str, ...] = ()
    """Those of a suite that it breaks."""
    errors: tuple[Failing, ...] = ()
    """If its releases fail in several ways: each, the oldest first."""


@dataclass(frozen=True)
class Culprits:
    repro: str
    status: Status
    message: str
    culprits: tuple[Culprit, ...] = ()
    changes: tuple[PackageChange, ...] = ()
    """All that differs between the two environments."""
    bad: Probe | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = ()
    probes: tuple[Probe, ...] = field(default=(), repr=False)
    measure: Measure | None = None
    causes: tuple[Finding, ...] = ()
    boundaries: tuple[Boundary, ...] = field(default=(), repr=False)
    """For each culprit, the runs just before and after its change."""
    hint: Hint | None = None
    swaps: tuple[Swap, ...] = field(default=(), repr=False, kw_only=True)
    """For each culprit, what its swap test showed."""

    def to_dict(self) -> dict[str, Any]:
        keys = "status message repro culprits changes measure causes hint warnings probes"
        return as_json(self, keys, schema=SCHEMA)
