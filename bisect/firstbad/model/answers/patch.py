"""The definitions whose old text cures a bad release."""

from dataclasses import dataclass
from enum import StrEnum


class PatchStatus(StrEnum):
    PROVED = "proved"
    """The patched release passes, and does not with any one of the definitions left out."""
    PARTIAL = "partial"
    """It passes, but fewer definitions may do."""
    NONE = "none"


@dataclass(frozen=True)
class Guilty:
    file: str
    function: str
    """Or the name that a statement binds; or else its class, or `<module>`."""


@dataclass(frozen=True)
class Patch:
    status: PatchStatus
    message: str
    runs: int = 0
    """All that it took beyond the search, the traced ones included."""
    definitions: tuple[Guilty, ...] = ()
    changes: tuple[str, ...] = ()
    """For each of those, what the bad release did to its statements."""
    diff: str = ""
    """Undoes that, with the names and imports that the old text needs."""
