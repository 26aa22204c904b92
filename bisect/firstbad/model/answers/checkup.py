"""The answer of `doctor`."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from firstbad.model.basics.serial import SCHEMA, as_json
from firstbad.model.evidence import Device


class Health(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


@dataclass(frozen=True)
class Check:
    name: str
    status: Health
    message: str


@dataclass(frozen=True)
class Outlook:
    """The device that the catalogue's repros with one torch and one number of GPUs would get."""

    torch: str
    gpus: int
    device: Device
    reason: str
    repros: tuple[str, ...]


@dataclass(frozen=True)
class Checkup:
    checks: tuple[Check, ...]
    devices: tuple[Outlook, ...]

    @property
    def status(self) -> Health:
        return max((check.status for check in self.checks), key=list(Health).index)

    def to_dict(self) -> dict[str, Any]:
        return as_json(self, "status checks devices", schema=SCHEMA)
