"""What every kind of machine does for the runner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from firstbad.environments.building.build import Environment
from firstbad.model.errors import BadInput
from firstbad.model.evidence import Evidence
from firstbad.model.listener import Stage
from firstbad.model.packages.candidate import WholeEnvironment
from firstbad.model.packages.lock import Lock
from firstbad.model.repro import Repro
from firstbad.model.sandbox import refusal
from firstbad.model.trial import Interpreter, Trial
from firstbad.trials.gpus.choice import Choice
from firstbad.trials.gpus.inventory import Inventory
from firstbad.trials.machines.early import Early, Withdrawn
from firstbad.trials.supervisor.job import UNCONFINED, UNWANTED, Show

Tell = Callable[[Stage], None]
"""Is told what a trial is now doing or waiting for."""


class Machines(ABC):
    where = "this machine"
    threads: int
    """How many probes may be under way at once, waiting ones included."""

    @abstractmethod
    def inventories(self) -> Sequence[Inventory]:
        """List each machine's GPUs as they were at first, so that a command keeps to one kind."""

    @abstractmethod
    def slots(self, ranks: int, gpus: Callable[[], Choice]) -> int:
        """Count the probes of this size that a search should run in one round."""

    @abstractmethod
    def execute(
        self, trial: Trial, logs: Path, alone: bool, tell: Tell, show: Show | None
    ) -> Evidence:
        """Run a trial, if `alone` beside no other. Raises Unbuildable or MachineFault."""

    @abstractmethod
    def close(self) -> None:
        """Let go of whatever it holds open."""

    def prefetch(self, lock: Lock) -> bool:
        """Build an environment ahead of its use if that is cheap, and say whether it is built."""
        return False

    def execute_early(self, trial: Trial, logs: Path, early: Early) -> Evidence | None:
        """Run a trial beside the one that is asked for, if that is safe. Raises Withdrawn."""
        return None

    def instead_of(
        self, run: Evidence, trial: Trial, logs: Path, tell: Tell, show: Show | None
    ) -> Evidence:
        """Run a trial alone, since a run beside others will not do for it."""
        return self.execute(trial, logs, True, tell, show)

    def use_idle_cores(self) -> None:  # noqa: B027
        """Without `--jobs`, let probes run side by side where that is seen to be safe."""

    def has_idle_core(self, repro: Repro) -> bool:
        """Whether work on this machine would take nothing from a running probe."""
        return True


def evidence_of(reply: dict[str, Any], trial: Trial) -> Evidence:
    if UNWANTED in reply:
        raise Withdrawn
    if UNCONFINED in reply:
        raise BadInput(refusal(trial.repro.name))
    return Evidence.from_dict(reply)


def interpreter_in(built: Environment, trial: Trial) -> Interpreter:
    probed = built.distributions.get(trial.candidate.package)
    whole = isinstance(trial.candidate, WholeEnvironment)
    modules = tuple(probed.modules) if probed and not whole else ()
    return Interpreter(built.python, built.site, built.bytecode, modules, built.site)
