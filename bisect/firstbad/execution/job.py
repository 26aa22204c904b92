"""All that the supervisor needs to run one probe."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from firstbad.repro.model import Repro

INSIDE = Path(__file__).resolve().parent.parent / "inside"
REPLY = "firstbad-reply "
"""Begins each line of a supervisor's answer: a piece of JSON, then `|`. An empty piece ends it."""
SURVEY = "survey"
"""Sent in a job's place, to ask for the GPUs of the supervisor's machine."""


@dataclass(frozen=True)
class Interpreter:
    """An environment, as far as running in it goes."""

    python: Path
    site: Path
    bytecode: Path | None = None
    """Set for firstbad's own environments, which share their files and this folder."""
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
    plain: bool = False
    """Take no shortcut."""
    passed: Mapping[str, str] = field(default_factory=dict)
    """The caller's variables that `pass-env` names."""
    gpu: str | None = None
    """The kind of `gpus`."""
    gpu_locks: Path | None = None
    """If set, the supervisor picks `gpus` on its own machine, and holds them by locks here."""
