"""The answer of `shrink`."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from firstbad.model.basics.serial import SCHEMA, as_json
from firstbad.model.probe import Hint, Probe, Probed


class ShrinkStatus(StrEnum):
    SHRUNK = "shrunk"
    NOT_REPRODUCED = "not-reproduced"
    NO_GOOD = "no-good"
    UNTESTABLE = "untestable"


@dataclass(frozen=True)
class Shrunk(Probed):
    repro: str
    status: ShrinkStatus
    message: str
    out: Path | None = None
    files: tuple[str, ...] = ()
    lines_before: int = 0
    lines_after: int = 0
    tries: int = 0
    finished: bool = False
    """Whether nothing more can be cut. If not, the same command goes on."""
    error: str | None = None
    next: tuple[str, ...] = ()
    hint: Hint | None = None
    warnings: tuple[str, ...] = ()
    probes: tuple[Probe, ...] = field(default=(), repr=False)
    """Those of the original and of the result. The tries are in the table."""

    def to_dict(self) -> dict[str, Any]:
        keys = "status message repro files lines_before lines_after tries finished error next hint "
        keys += "warnings stand_ins probes"
        return as_json(self, keys, schema=SCHEMA, out=self.out and str(self.out))
