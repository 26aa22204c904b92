"""One run as it is handed over, and what takes it."""

from __future__ import annotations

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from firstbad.environments.build import Environment
from firstbad.environments.lock import Lock
from firstbad.evidence import Evidence
from firstbad.execution.job import Interpreter, Job
from firstbad.repro.model import Repro

Stage = Callable[[str], None]
"""Told what a run is now doing or waiting for."""


@dataclass(frozen=True)
class Order:
    repro: Repro
    lock: Lock
    package: str
    logs: Path
    passed: Mapping[str, str]
    """The caller's variables that `pass-env` names."""
    gpu: str | None = None
    """The kind that each rank must get."""
    control: bool = False
    trace: bool = False
    plain: bool = False
    alone: bool = False
    """Beside no other probe, as far as that is firstbad's to decide."""
    existing: Interpreter | None = None
    """The user's own environment, in the place of one built from the lock."""

    def interpreter(self, built: Environment) -> Interpreter:
        probed = built.distributions.get(self.package)
        modules = tuple(probed.modules) if probed else ()
        has_torch = "torch" in built.distributions
        return Interpreter(built.python, built.site, built.bytecode, modules, built.site, has_torch)

    def job(self, interpreter: Interpreter, gpus: tuple[str, ...] = ()) -> Job:
        return Job(
            self.repro,
            interpreter,
            self.logs,
            secrets.token_hex(8),
            self.control,
            gpus,
            self.trace,
            self.plain,
            self.passed,
            self.gpu,
        )


class Machines(ABC):
    builds_here = True
    """Whether the environments are those of this machine's cache."""

    @abstractmethod
    def gpu(self, ranks: int, has_torch: bool) -> str | None:
        """The one kind of GPU that such a repro gets throughout the command; None for the CPU."""

    @abstractmethod
    def slots(self, ranks: int) -> int:
        """How many busy probes of this size may run at once."""

    @property
    @abstractmethod
    def threads(self) -> int:
        """How many probes may be under way at once, waiting ones included."""

    @abstractmethod
    def execute(self, order: Order, stage: Stage) -> Evidence:
        """Writes the logs. Raises Unbuildable or MachineFault."""

    def has_idle_core(self, repro: Repro) -> bool:
        """Whether work on this machine would take nothing from a running probe."""
        return True

    def close(self) -> None:  # noqa: B027
        """Let go of whatever it holds open."""
