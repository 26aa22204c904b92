"""Probes as plain subprocesses of this machine."""

from __future__ import annotations

import functools
from dataclasses import replace

from firstbad.children import Children
from firstbad.environments.build import Builder
from firstbad.evidence import Evidence
from firstbad.execution import capacity, gpus
from firstbad.execution.job import Interpreter
from firstbad.execution.runner import Supervisors
from firstbad.machines.gate import Gate, Need
from firstbad.machines.model import Machines, Order, Stage
from firstbad.repro.model import Repro
from firstbad.settings import Settings


class Local(Machines):
    _shares_cores = True

    def __init__(self, settings: Settings, builder: Builder, children: Children) -> None:
        self._settings = settings
        self._builder = builder
        self._children = children
        self._supervisors = Supervisors(children)
        self._cores = capacity.cores()
        self._gate = Gate(self._room(), children.pause)

    def _room(self) -> Need:
        return Need(self._cores, capacity.free_memory() if self.threads > 1 else 0)

    @functools.cached_property
    def _gpus(self) -> tuple[gpus.Gpu, ...]:
        return gpus.inventory()

    def gpu(self, ranks: int, has_torch: bool) -> str | None:
        return gpus.kind_for(lambda: [self._gpus], self._settings.device, ranks, has_torch)

    def slots(self, ranks: int) -> int:
        if self.threads == 1:
            return 1
        kind = self.gpu(ranks, has_torch=True)
        room = min(len(gpus.of_kind(self._gpus, kind)), self._cores) if kind else self._cores
        return max(min(self.threads, int(room // ranks)), 1)

    @property
    def threads(self) -> int:
        return self._settings.jobs or 1

    def has_idle_core(self, repro: Repro) -> bool:
        return self._gate.idle_cores(repro, self.threads) >= 0.5

    def execute(self, order: Order, stage: Stage) -> Evidence:
        with self._gate.admit(order, lambda: stage("waiting for cores or memory")) as ticket:
            if order.existing:
                return self._run(order, order.existing, stage)
            with self._builder.use(order.lock, lambda: self._installing(stage)) as built:
                evidence = self._run(order, order.interpreter(built), stage)
            self._gate.learn(order, evidence)
        # Neither may be this release's own doing.
        if ticket.accompanied and (built.edited or (evidence.timed_out and self._shares_cores)):
            return self.execute(replace(order, alone=True), stage)
        return evidence

    def close(self) -> None:
        self._supervisors.close()

    def _installing(self, stage: Stage) -> None:
        stage("installing")
        self._supervisors.warm_up()

    def _run(self, order: Order, interpreter: Interpreter, stage: Stage) -> Evidence:
        if order.gpu:
            stage("waiting for GPUs")
        alike = gpus.of_kind(self._gpus, order.gpu) if order.gpu else ()
        locks = self._settings.cache / "locks"
        with gpus.reserve(alike, order.repro.ranks, locks, self._children.pause) as held:
            stage("running")
            return self._supervisors.execute(order.job(interpreter, held))
