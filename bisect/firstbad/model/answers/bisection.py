"""The answer of a bisection."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from firstbad.model.answers.patch import Patch
from firstbad.model.basics.serial import SCHEMA, as_json
from firstbad.model.measure import Curves, Measure, Share, Spread
from firstbad.model.packages.lock import PackageChange
from firstbad.model.probe import Hint, Probe, Probed


class Status(StrEnum):
    FOUND = "found"
    RANGE = "range"
    NOT_REPRODUCED = "not-reproduced"
    NO_GOOD = "no-good"
    UNTESTABLE = "untestable"
    COMPANION = "companion"
    CONTROL_FAILED = "control-failed"
    INCONCLUSIVE = "inconclusive"
    FIXED = "fixed"
    NOT_FIXED = "not-fixed"
    """Like `fixed`, only where the fix alone was looked for."""

    @property
    def located(self) -> bool:
        """Whether there is a pass with a failure after it."""
        return self in (Status.FOUND, Status.RANGE)

    @property
    def saw_a_change(self) -> bool:
        """Whether the repro told two environments apart, whatever is to blame."""
        return self not in (Status.NOT_REPRODUCED, Status.NO_GOOD, Status.UNTESTABLE)


class FixStatus(StrEnum):
    FOUND = "found"
    NOT_FIXED = "not-fixed"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Commit:
    hash: str
    parents: tuple[str, ...]
    date: datetime
    subject: str

    @property
    def pull_request(self) -> int | None:
        """Its number: the last in brackets, which is the one that a squash merge added."""
        found = re.findall(r"(?:^Merge pull request #|\(#)(\d+)\b", self.subject)
        return int(found[-1]) if found else None

    def to_dict(self) -> dict[str, Any]:
        return as_json(self, "hash subject pull_request")


@dataclass(frozen=True)
class Suspect:
    file: str
    function: str
    reason: str
    diff: str


@dataclass(frozen=True)
class Swap:
    """The swap test at one boundary."""

    companions: tuple[PackageChange, ...] = ()
    """What else moved there."""
    confirmed: bool | None = None
    """Whether the package's move alone changes the outcome. None if that could not be tested."""
    companions_suffice: bool = False
    required: tuple[PackageChange, ...] = ()
    """The companions that the package could not be moved without."""
    requirements_suffice: bool = False
    unproven: bool = False
    """The package alone does not change the outcome, and its companions alone cannot be run."""


@dataclass(frozen=True)
class Fix:
    status: FixStatus
    message: str
    probe: Probe | None = None
    swap: Swap = field(default_factory=Swap)
    returned: tuple[str, ...] = ()
    """Where a later release has the bug again: each that may be the first to."""
    commit: Commit | None = None


@dataclass(frozen=True)
class Failing:
    """One way in which releases fail."""

    error: str
    releases: tuple[str, ...]
    """Those that were run."""

    def __str__(self) -> str:
        ends = " to ".join(dict.fromkeys([self.releases[0], self.releases[-1]]))
        return f"{ends}: {self.error}"


@dataclass(frozen=True)
class Finding:
    """The answer for the tests of a suite that fail for one cause."""

    error: str
    tests: tuple[str, ...]
    status: Status
    message: str
    last_good: str | None = None
    first_bad: str | None = None
    candidates: tuple[str, ...] = ()
    first_fixed: str | None = None


@dataclass(frozen=True)
class Bisection(Probed):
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
    patch: Patch | None = field(default=None, repr=False, kw_only=True)
    commits: tuple[Commit, ...] = ()
    """With a repository, what is known of the candidates."""
    warnings: tuple[str, ...] = ()
    probes: tuple[Probe, ...] = field(default=(), repr=False)
    measure: Measure | None = None
    """With `compare`: what the two sides of the boundary have, or else the two ends."""
    shares: tuple[Share, ...] = ()
    """Each step, if the change came in several."""
    differences: tuple[Measure, ...] = ()
    """If the bad end passes: all that differs between the two ends."""
    spread: Spread | None = field(default=None, repr=False)
    curves: Curves | None = field(default=None, repr=False)
    causes: tuple[Finding, ...] = ()
    """For a suite, each cause's answer. The other fields are those of the first."""
    hint: Hint | None = None
    errors: tuple[Failing, ...] = ()
    """If the releases that were run fail in several ways: each, the oldest first."""
    needs: str | None = None
    """If the repro is too new for the bad end: the first release that has what it asks for."""
    confirm: str | None = None
    """If it ran in miniature: the command that runs the real thing on both sides."""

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
    def companions(self) -> tuple[PackageChange, ...]:
        return self.swap.companions

    def to_dict(self) -> dict[str, Any]:
        fix = self.fix.swap if self.fix else Swap()
        return {"schema": SCHEMA} | as_json(
            self,
            "status message repro package last_good first_bad candidates first_fixed fix_status "
            "confirmed companions confidence suspects signature learned requirement warnings "
            "measure shares differences causes hint errors needs commits patch stand_ins confirm "
            "probes",
            fix_message=self.fix and self.fix.message,
            returned_in=self.fix.returned if self.fix else (),
            fix_commit=self.fix and self.fix.commit,
            fix_confirmed=fix.confirmed,
            fix_companions=fix.companions,
            required=self.swap.required,
        )
