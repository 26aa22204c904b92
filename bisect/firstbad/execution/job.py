"""All that the supervisor needs to run one probe."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from firstbad.repro.model import Repro

INSIDE = Path(__file__).resolve().parent.parent / "inside"


@dataclass(frozen=True)
class Interpreter:
    """An environment, as far as running in it goes."""

    python: Path
    site: Path
    bytecode: Path | None = None
    """Set for firstbad's own environments, which share their files and their bytecode."""
    modules: tuple[str, ...] = ()
    """The probed package's modules."""
    home: Path | None = None
    """The folder that those must be imported from."""
    has_torch: bool = False


@dataclass(frozen=True)
class Job:
    repro: Repro
    interpreter: Interpreter
    logs: Path
    token: str
    """Marks every process of this probe, in its environment variables."""
    control: bool = False
    gpus: tuple[str, ...] = ()
    trace: bool = False
