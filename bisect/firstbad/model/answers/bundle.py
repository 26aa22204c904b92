"""The answer of `report --bundle`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firstbad.model.basics.serial import SCHEMA, as_json


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: str


@dataclass(frozen=True)
class Bundle:
    path: Path
    verified: bool
    """Whether a copy, run without firstbad, passed on one side and showed the bug on the other."""
    message: str
    files: tuple[str, ...]
    """Those of the user's that it holds."""
    left_out: tuple[LeftOut, ...]
    report: str = field(repr=False)
    data: tuple[str, ...] = ()
    """The user's data files that it holds, which are those that the failing run read."""
    variables: tuple[str, ...] = ()
    """Those to set, in the place of the secrets that were taken out."""

    def to_dict(self) -> dict[str, Any]:
        keys = "verified message files left_out report data variables"
        return as_json(self, keys, schema=SCHEMA, format="md", bundle=str(self.path))
