"""Let probes start side by side only while the cores and the memory hold them.

A repro's first probes are taken to keep a core busy on each rank. Later ones are given the most
that any of them was measured to use, so probes that mostly wait can outnumber the cores.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from firstbad.model.evidence import Evidence
from firstbad.model.repro import Repro
from firstbad.model.trial import Trial
from firstbad.trials.machines.company import Company

_BYTES_WITH_TORCH, _BYTES_WITHOUT = 1.5e9, 1e8
"""The guess for each rank, until one has been measured."""
_MARGIN = 1.25
_OVERBOOKING = 1.25
"""One busy process measures up to 1.2 cores with its helpers, and two must fit on two cores."""


@dataclass(frozen=True)
class Need:
    cores: float
    memory: float


@dataclass(eq=False)
class Ticket:
    trial: Trial
    alone: bool
    accompanied: bool = False
    """Another probe ran at the same time."""


class Gate:
    def __init__(
        self, room: Need, pause: Callable[[float], None], company: Company | None = None
    ) -> None:
        self.company = company
        self._room = room
        self._pause = pause
        self._changed = threading.Condition()
        self._queue: list[Ticket] = []
        self._inside: list[Ticket] = []
        self._measured: dict[str, Need] = {}

    @contextlib.contextmanager
    def admit(self, trial: Trial, alone: bool, on_wait: Callable[[], None]) -> Iterator[Ticket]:
        """Wait for room, in order of arrival, so that small probes never starve a large one."""
        ticket = Ticket(trial, alone)
        try:
            with self._changed:
                self._queue.append(ticket)
                if not self._may_enter(ticket):
                    on_wait()
                while not self._may_enter(ticket):
                    self._changed.wait(0.2)
                    self._pause(0)
                self._enter(ticket)
            yield ticket
        finally:
            with self._changed:
                (self._inside if ticket in self._inside else self._queue).remove(ticket)
                self._changed.notify_all()

    def learn(self, trial: Trial, evidence: Evidence) -> None:
        if self.company:
            self.company.learn(trial, evidence)
        # A hang says nothing of what the other releases need.
        if evidence.timed_out or not evidence.seconds:
            return
        cores, memory = evidence.cpu_seconds / evidence.seconds, evidence.peak_bytes * _MARGIN
        with self._changed:
            known = self._measured.get(trial.repro.name, Need(0, 0))
            need = Need(max(cores, known.cores), max(memory, known.memory))
            self._measured[trial.repro.name] = need

    def idle_cores(self, repro: Repro, at_once: int) -> float:
        need = self._measured.get(repro.name)
        return self._room.cores - at_once * (need.cores if need else repro.ranks)

    def _need(self, trial: Trial) -> Need:
        ranks = trial.repro.ranks
        each = _BYTES_WITH_TORCH if "torch" in trial.lock.versions else _BYTES_WITHOUT
        return self._measured.get(trial.repro.name, Need(ranks, ranks * each))

    def _may_enter(self, ticket: Ticket) -> bool:
        if self._queue[0] is not ticket:
            return False
        tickets = [*self._inside, ticket]
        needs = [self._need(one.trial) for one in tickets]
        return not self._inside or (
            not any(map(self._is_alone, tickets))
            and sum(need.cores for need in needs) <= self._room.cores * _OVERBOOKING
            and sum(need.memory for need in needs) <= self._room.memory
        )

    def _is_alone(self, ticket: Ticket) -> bool:
        return ticket.alone or bool(self.company and not self.company.admits(ticket.trial))

    def _enter(self, ticket: Ticket) -> None:
        self._queue.remove(ticket)
        self._inside.append(ticket)
        for one in self._inside:
            one.accompanied |= len(self._inside) > 1
        self._changed.notify_all()
