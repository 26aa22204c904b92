"""A trial as it is handed to a supervisor: with a built environment and its GPUs."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from firstbad.model.repro import Repro
from firstbad.model.trial import Interpreter, Trial

INSIDE = Path(__file__).resolve().parents[2] / "inside"
REPLY = "firstbad-reply "
"""Begins each line of a supervisor's answer: a piece of JSON, then `|`. An empty piece ends it."""
SURVEY = "survey"
"""Sent in a job's place, to ask for the GPUs of the supervisor's machine."""


@dataclass(frozen=True)
class HeldGpus:
    visible: tuple[str, ...] = ()
    """As CUDA_VISIBLE_DEVICES is to name them."""
    aliases: tuple[str, ...] = ()
    """Their other names."""
    by_bus: bool = False
    """Whether CUDA must be told to number them as nvidia-smi does."""


@dataclass(frozen=True)
class Job:
    trial: Trial
    interpreter: Interpreter
    logs: Path
    gpus: HeldGpus = HeldGpus()
    gpu_locks: Path | None = None
    """If set, the supervisor picks `gpus` on its own machine, and holds them by locks here."""
    warm: bool = False
    """Whether it may start from the parents that an earlier job has left, or leave some."""
    token: str = field(default_factory=lambda: os.urandom(8).hex())
    """Marks every process of this job, in its environment variables."""

    @property
    def repro(self) -> Repro:
        return self.trial.repro
