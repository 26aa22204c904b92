"""Probes as plain subprocesses of this machine."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from firstbad.environments.building.build import Builder
from firstbad.environments.children import Children
from firstbad.environments.hub.hub import Hub
from firstbad.model.errors import BadInput
from firstbad.model.evidence import Evidence
from firstbad.model.listener import Stage
from firstbad.model.packages.lock import Lock
from firstbad.model.repro import Repro
from firstbad.model.sandbox import Abilities, Sandbox, refusal
from firstbad.model.settings import Settings
from firstbad.model.trial import Interpreter, Trial
from firstbad.trials.gpus.choice import Choice
from firstbad.trials.gpus.holding import Holder
from firstbad.trials.gpus.inventory import Inventory
from firstbad.trials.gpus.survey import survey
from firstbad.trials.machines.base import Machines, Tell, evidence_of, interpreter_in
from firstbad.trials.machines.company import Company, may_have_company, will_do
from firstbad.trials.machines.early import Early
from firstbad.trials.machines.gate import IDLE, Gate, Need
from firstbad.trials.supervisor.client import Supervisors
from firstbad.trials.supervisor.job import ABILITIES, Job, Show, Surroundings
from firstbad.trials.supervisor.process import capacity
from firstbad.trials.supervisor.sandbox import landlock

_MOST_UNASKED = 8
"""Probes at once without `--jobs`."""


class Local(Machines):
    _shares_cores = _keeps_supervisors = True

    def __init__(
        self,
        settings: Settings,
        builder: Builder,
        children: Children,
        hub: Hub,
        notice: Callable[[str], None],
    ) -> None:
        self._settings = settings
        self._notice = notice
        self._surveying = threading.Lock()
        self._surveyed: list[Inventory] = []
        self._builder = builder
        self._children = children
        self._supervisors = Supervisors(children, hub)
        self._hub, self._around = hub, Surroundings.here(settings.cache)
        self._cores = capacity.cores()
        self.threads = settings.jobs or 1
        is_free = self._shares_cores and self._cores >= 2 and not (settings.jobs or settings.plain)
        self._gate = Gate(self._room(), children.pause, Company() if is_free else None)

    def _room(self) -> Need:
        return Need(self._cores, capacity.free_memory())

    def inventories(self) -> Sequence[Inventory]:
        with self._surveying:
            self._surveyed = self._surveyed or [self._survey()]
        return self._surveyed

    def _survey(self) -> Inventory:
        return survey()

    def slots(self, ranks: int, gpus: Callable[[], Choice]) -> int:
        return max(min(self.threads, int(self._cores // ranks), gpus().slots or self.threads), 1)

    def use_idle_cores(self) -> None:
        if company := self._gate.company:
            self.threads, company.in_stretches = min(int(self._cores), _MOST_UNASKED), True

    def has_idle_core(self, repro: Repro) -> bool:
        return self._gate.idle_cores(repro, self.threads) >= IDLE

    def execute(
        self, trial: Trial, logs: Path, alone: bool, tell: Tell, show: Show | None
    ) -> Evidence:
        if self._gate.company and self.threads > 1 and not trial.existing:
            self._builder.prefetch(trial.installed)  # it may have to wait for its turn
        run = self._admitted(trial, logs, alone, tell, show)
        if run and will_do(run, trial):
            return run
        if run:
            return self.instead_of(run, trial, logs, tell, show)
        return self.execute(trial, logs, True, tell, show)

    def execute_early(self, trial: Trial, logs: Path, early: Early) -> Evidence | None:
        if not (self._gate.company and self.threads == 1 and may_have_company(trial)):
            return None
        self._supervisors.warm_up()
        return self._admitted(trial, logs, False, lambda stage: None, None, early)

    def instead_of(
        self, run: Evidence, trial: Trial, logs: Path, tell: Tell, show: Show | None
    ) -> Evidence:
        again, company = self.execute(trial, logs, True, tell, show), self._gate.company
        return company.second_run(trial, run, again) if company else again

    def prefetch(self, lock: Lock) -> bool:
        return self._builder.prefetch(lock)

    def _admitted(
        self,
        trial: Trial,
        logs: Path,
        alone: bool,
        tell: Tell,
        show: Show | None,
        early: Early | None = None,
    ) -> Evidence | None:
        """Run it once there is room. None if a probe beside it may have spoiled it."""

        def job_in(interpreter: Interpreter, warm: bool = False) -> Job:
            job = Job(trial, interpreter, logs, self._around, warm=warm, verbose=bool(show))
            return replace(job, unwanted=early.flag if early else None)

        with self._gate.admit(trial, alone, lambda: tell(Stage.WAITING_FOR_ROOM), early) as ticket:
            if trial.existing:
                return self._run(job_in(trial.existing), tell, show)
            with self._builder.use(trial.installed, lambda: self._installing(trial, tell)) as built:
                warm, built.is_exposed = trial.warm and self._keeps_supervisors, True
                evidence = self._run(job_in(interpreter_in(built, trial), warm), tell, show)
                is_apart = evidence.sandbox is Sandbox.COPY_ON_WRITE and not trial.rights.writable
                built.is_exposed = not is_apart
            self._gate.learn(trial, evidence, ticket.accompanied)
        # That one may have taken its cores, or edited a file that the two share.
        if ticket.accompanied and ((evidence.timed_out and self._shares_cores) or built.edited):
            return None
        return replace(evidence, crowded=ticket.accompanied and bool(self._gate.company))

    def close(self) -> None:
        self._supervisors.close()

    def _installing(self, trial: Trial, tell: Tell) -> None:
        """Start a supervisor meanwhile. If the trial is to be refused, do so before a download."""
        is_free = trial.rights.no_sandbox or trial.repro.shipped
        if not (is_free or landlock.version()):
            allowed = Abilities.from_dict(self._supervisors.execute(ABILITIES))
            if allowed.sandbox is Sandbox.NONE:
                raise BadInput(refusal(trial.repro.name))
        tell(Stage.INSTALLING)
        self._supervisors.warm_up()

    def _run(self, job: Job, tell: Tell, show: Show | None) -> Evidence:
        def run(job: Job) -> Evidence:
            tell(Stage.RUNNING)
            return evidence_of(self._supervisors.execute(job, show), job.trial)

        if not job.trial.gpu:
            return run(job)
        tell(Stage.WAITING_FOR_GPUS)
        holder = Holder(self._settings.cache / "locks", self._children.pause, self._notice)
        return holder.run(job.trial, lambda gpus: run(replace(job, gpus=gpus)))
