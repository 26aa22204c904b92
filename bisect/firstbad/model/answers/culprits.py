"""The answers of `culprit` and `why`."""

from dataclasses import dataclass, field
from typing import Any

from firstbad.model.answers.bisection import Failing, Finding, Status, Suspect, Swap
from firstbad.model.answers.patch import Patch
from firstbad.model.basics.serial import SCHEMA, as_json
from firstbad.model.measure import Measure
from firstbad.model.packages.lock import PackageChange
from firstbad.model.probe import Hint, Probe, Probed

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
class Culprits(Probed):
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
    """For each culprit of the first cause, the runs just before and after its change."""
    hint: Hint | None = None
    swaps: tuple[Swap, ...] = field(default=(), repr=False, kw_only=True)
    """For each of those, what its swap test showed."""
    confirm: str | None = field(default=None, kw_only=True)
    """If it ran in miniature: the command that runs the real thing on both sides."""

    def to_dict(self) -> dict[str, Any]:
        keys = "status message repro culprits changes measure causes hint warnings stand_ins probes"
        return as_json(self, f"{keys} confirm", schema=SCHEMA)


@dataclass(frozen=True)
class Cure:
    """A change to the failing environment, after which the repro was seen to pass."""

    kind: str
    """`upgrade`, `pin`, `remove`, `python`, or `build` for a pin in a package's build."""
    package: str
    version: str
    requirement: str
    along: tuple[PackageChange, ...] = ()
    """What else has to move for it."""


@dataclass(frozen=True)
class Explanation(Culprits):
    shows: str | None = None
    """Where the fault showed, in words."""
    works: str | None = None
    """Where it did not."""
    suspects: tuple[Suspect, ...] = field(default=(), repr=False)
    patch: Patch | None = field(default=None, repr=False, kw_only=True)
    cures: tuple[Cure, ...] = ()
    differences: tuple[Measure, ...] = ()
    """If nothing fails: all that differs between the two, of which `measure` was followed."""
    next: tuple[str, ...] = ()
    """The command lines that lead from here to a report."""
    pins: tuple[str, ...] = ()
    """Every version that differs from the user's, in the one environment that was seen to pass."""
    as_reported: bool | None = None
    """Whether the bad side shows the error of the report. None without a report that shows one."""

    def to_dict(self) -> dict[str, Any]:
        keys = "shows works suspects patch cures differences next pins as_reported"
        return super().to_dict() | as_json(self, keys)
