"""Let probes start side by side only while the cores and the memory hold them.

A repro's first probes are taken to keep a core busy on each rank. Later ones are given the most
that any of them was measured to use, so probes that mostly wait can outnumber the cores.

A run that has not been asked for yet only takes what another leaves idle.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from firstbad.model.evidence import Evidence
from firstbad.model.repro import Repro
from firstbad.model.trial import Trial
from firstbad.trials.machines.company import Company, passed
from firstbad.trials.machines.early import Early, Withdrawn

_BYTES_WITH_TORCH, _BYTES_WITHOUT = 1.5e9, 1e8
"""The guess for each rank, until one has been measured."""
_MARGIN = 1.25
_BEYOND_A_FAILURE = 4
"""A run that gets further than any so far may add gradients and an optimizer's two moments."""
_OVERBOOKING = 1.25
"""One busy process measures up to 1.2 cores with its helpers, and two must fit on two cores."""
IDLE = 0.5
"""From this much of a core on, other work is worth starting."""


@dataclass(frozen=True)
class Need:
    cores: float
    memory: float


@dataclass(eq=False)
class Ticket:
    trial: Trial
    alone: bool
    early: Early | None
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
        self._has_passed: set[str] = set()
        self._lately: dict[str, float] = {}
        """The cores of each repro's latest whole run. Its first takes more, as it compiles."""

    @contextlib.contextmanager
    def admit(
        self, trial: Trial, alone: bool, on_wait: Callable[[], None], early: Early | None = None
    ) -> Iterator[Ticket]:
        """Wait for room, in order of arrival, so that small probes never starve a large one.

        Early runs come last, the likeliest first, and may raise Withdrawn.
        """
        ticket = Ticket(trial, alone, early)
        try:
            with self._changed:
                self._queue.append(ticket)
                self._queue.sort(key=lambda one: 2 - one.early.chance if one.early else 0)
                if not self._may_enter(ticket):
                    on_wait()
                while not (self._may_enter(ticket) or (early and early.is_withdrawn)):
                    self._changed.wait(0.02 if early else 0.2)
                    self._pause(0)
                if early and not early.begin():
                    raise Withdrawn
                self._enter(ticket)
            yield ticket
        finally:
            with self._changed:
                (self._inside if ticket in self._inside else self._queue).remove(ticket)
                self._changed.notify_all()

    def learn(self, trial: Trial, evidence: Evidence, accompanied: bool = False) -> None:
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
            if passed(evidence):
                self._has_passed.add(trial.repro.name)
            if not (accompanied or evidence.warm):
                self._lately[trial.repro.name] = cores

    def idle_cores(self, repro: Repro, at_once: int) -> float:
        return self._room.cores - at_once * self._usual_cores(repro)

    def _usual_cores(self, repro: Repro) -> float:
        return self._lately.get(repro.name, repro.ranks)

    def _need(self, trial: Trial) -> Need:
        ranks = trial.repro.ranks
        each = _BYTES_WITH_TORCH if "torch" in trial.lock.versions else _BYTES_WITHOUT
        return self._measured.get(trial.repro.name, Need(ranks, ranks * each))

    def _may_enter(self, ticket: Ticket) -> bool:
        if self._queue[0] is not ticket:
            return False
        if not self._inside:
            return not ticket.early
        tickets = [*self._inside, ticket]
        needs = [self._need(one.trial) for one in tickets]
        memory = sum(need.memory for need in needs)
        if any(map(self._is_alone, tickets)) or memory > self._room.memory:
            return False
        if any(one.early for one in tickets):
            memory *= 1 if ticket.trial.repro.name in self._has_passed else _BEYOND_A_FAILURE
            return memory <= self._room.memory and self._is_worth_the_cores(ticket)
        return sum(need.cores for need in needs) <= self._room.cores * _OVERBOOKING

    def _is_worth_the_cores(self, ticket: Ticket) -> bool:
        """The less likely a run is to be needed, the more of it must fit. At even odds, all."""
        idle = self._room.cores - sum(self._usual_cores(one.trial.repro) for one in self._inside)
        chance = ticket.early.chance if ticket.early else 1.0
        in_vain = min(2 * (1 - chance), 1) * self._usual_cores(ticket.trial.repro)
        return len(self._inside) < self._room.cores and idle >= max(in_vain, IDLE)

    def _is_alone(self, ticket: Ticket) -> bool:
        is_welcome = not self.company or self.company.admits(ticket.trial, bool(ticket.early))
        return ticket.alone or not is_welcome

    def _enter(self, ticket: Ticket) -> None:
        self._queue.remove(ticket)
        self._inside.append(ticket)
        for one in self._inside:
            one.accompanied |= len(self._inside) > 1
        self._changed.notify_all()
