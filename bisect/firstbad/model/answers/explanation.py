"""The answer of `why`."""

from dataclasses import dataclass, field
from typing import Any

from firstbad.model.answers.bisection import Suspect
from firstbad.model.answers.culprits import Culprits
from firstbad.model.basics.serial import as_json
from firstbad.model.measure import Measure
from firstbad.model.packages.lock import PackageChange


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
    cures: tuple[Cure, ...] = ()
    differences: tuple[Measure, ...] = ()
    """If nothing fails: all that differs between the two, of which `measure` was followed."""
    next: tuple[str, ...] = ()
    """The command lines that lead from here to a report."""
    pins: tuple[str, ...] = ()
    """Every version that differs from the user's, in the one environment that was seen to pass."""

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | as_json(self, "shows works suspects cures differences next pins")
