"""The answer of `upgrade`."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from firstbad.model.basics.serial import SCHEMA, as_json
from firstbad.model.packages.lock import PackageChange
from firstbad.model.probe import Hint, Probe, Probed


class UpgradeStatus(StrEnum):
    UPGRADED = "upgraded"
    HELD_BACK = "held-back"
    NO_GOOD = "no-good"


@dataclass(frozen=True)
class Hold:
    package: str
    last_good: str
    first_bad: str | None
    """None where the next release could not be tested, and so may well work."""
    error: str
    newest: str
    """The release that it would have without this hold."""
    tests: tuple[str, ...] = ()
    keeps_back: tuple[PackageChange, ...] = ()
    """The other packages that it keeps from their newest, each with that as its `after`."""


@dataclass(frozen=True)
class Upgrade(Probed):
    repro: str
    status: UpgradeStatus
    message: str
    final: Probe | None = field(default=None, repr=False)
    """The fresh run of the new versions, or with `no-good` the run that does not work."""
    changes: tuple[PackageChange, ...] = ()
    held: tuple[Hold, ...] = ()
    limits: tuple[str, ...] = ()
    """Those of the user's own requirements that rule a newer release out."""
    warnings: tuple[str, ...] = ()
    probes: tuple[Probe, ...] = field(default=(), repr=False)
    hint: Hint | None = None

    @property
    def versions(self) -> dict[str, str]:
        is_found = self.status is not UpgradeStatus.NO_GOOD
        return self.final.locked.versions if is_found and self.final and self.final.locked else {}

    def to_dict(self) -> dict[str, Any]:
        keys = "status message repro versions changes held limits hint warnings stand_ins probes"
        return as_json(self, keys, schema=SCHEMA, python=self.final and self.final.python)
