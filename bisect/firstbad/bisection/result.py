"""The answer of a bisection."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from firstbad.environments.lock import Change
from firstbad.probe.model import SCHEMA, Probe
from firstbad.search.fix import FixStatus
from firstbad.search.steps import Status
from firstbad.sources.history import Commit
from firstbad.suspects.rank import Suspect


@dataclass(frozen=True)
class Swap:
    """The swap test at one boundary."""

    companions: tuple[Change, ...] = ()
    """What else moved there."""
    confirmed: bool | None = None
    """Whether the package's move alone changes the outcome. None if that could not be tested."""
    companions_suffice: bool = False
    required: tuple[Change, ...] = ()
    """The companions that the package could not be moved without."""


@dataclass(frozen=True)
class Fix:
    status: FixStatus
    message: str
    probe: Probe | None = None
    swap: Swap = field(default_factory=Swap)


@dataclass(frozen=True)
class Bisection:
    repro: str
    package: str
    status: Status
    message: str
    """The answer in a sentence or two."""
    signature: str
    learned: bool
    candidates: tuple[str, ...] = ()
    """Every release that may be the first bad one."""
    good: Probe | None = field(default=None, repr=False)
    bad: Probe | None = field(default=None, repr=False)
    """The earliest failure after `good`, whether or not its release is blamed."""
    control: Probe | None = field(default=None, repr=False)
    swap: Swap = field(default_factory=Swap)
    fix: Fix | None = None
    confidence: float | None = None
    requirement: str | None = None
    """Keeps clear of the releases that have the bug, or may have."""
    releases: tuple[str, ...] = field(default=(), repr=False)
    """Every candidate from the first that was run to the last."""
    suspects: tuple[Suspect, ...] = field(default=(), repr=False)
    commits: tuple[Commit, ...] = ()
    """With a repository, what is known of the candidates."""
    warnings: tuple[str, ...] = ()
    probes: tuple[Probe, ...] = field(default=(), repr=False)

    @property
    def last_good(self) -> str | None:
        return self.good.version if self.good else None

    @property
    def first_bad(self) -> str | None:
        return self.candidates[0] if self.status is Status.FOUND else None

    @property
    def first_fixed(self) -> str | None:
        return self.fix.probe.version if self.fix and self.fix.probe else None

    @property
    def fix_status(self) -> FixStatus | None:
        return self.fix.status if self.fix else None

    @property
    def confirmed(self) -> bool | None:
        return self.swap.confirmed

    @property
    def companions(self) -> tuple[Change, ...]:
        return self.swap.companions

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        fix = self.fix.swap if self.fix else Swap()
        return {
            "schema": SCHEMA,
            "status": str(self.status),
            "message": self.message,
            "repro": self.repro,
            "package": self.package,
            "last_good": self.last_good,
            "first_bad": self.first_bad,
            "candidates": list(self.candidates),
            "first_fixed": self.first_fixed,
            "fix_status": str(self.fix.status) if self.fix else None,
            "fix_message": self.fix.message if self.fix else None,
            "fix_confirmed": fix.confirmed,
            "fix_companions": [asdict(change) for change in fix.companions],
            "confirmed": self.confirmed,
            "companions": [asdict(change) for change in self.companions],
            "required": [asdict(change) for change in self.swap.required],
            "confidence": self.confidence,
            "suspects": [asdict(suspect) for suspect in self.suspects],
            "commits": [
                {"hash": one.hash, "subject": one.subject, "pull_request": one.pull_request}
                for one in self.commits
            ],
            "signature": self.signature,
            "learned": self.learned,
            "requirement": self.requirement,
            "warnings": list(self.warnings),
            "probes": [probe.to_dict() for probe in self.probes],
        }
