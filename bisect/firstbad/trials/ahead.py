"""While one probe runs, get ready for those that may follow: resolve, build, and run them.

A search does not know of this. It asks for the same trials in the same order, and finds some of
them made. A run that it never asks for is not stored.
"""

import contextlib
import shutil
import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from firstbad.environments.temporary import temporary_folder
from firstbad.model.evidence import Evidence
from firstbad.model.trial import Trial
from firstbad.trials.machines.base import Machines
from firstbad.trials.machines.early import Early

_MOST_AT_ONCE = 12
_LIKELY = 0.75
"""From this chance on, an environment is built even if that takes a core from the probe."""


@dataclass(frozen=True)
class Guess:
    name: Hashable
    """Tells whether a later plan has it too."""
    trial: Callable[[], Trial | None]
    """Resolves it. Its errors are dropped: the probe that needs it meets them too."""
    chance: float = 1.0
    lasts: bool = False
    """Whether it stays when a later plan does not have it."""


@dataclass(eq=False)
class _Work:
    guess: Guess
    early: Early
    logs: Path
    done: Future[Evidence | None] | None = None


class Ahead:
    def __init__(self, machines: Machines) -> None:
        self._machines = machines
        self._pool = ThreadPoolExecutor(_MOST_AT_ONCE)
        self._held = contextlib.ExitStack()
        self._folder: Path | None = None
        self._numbers = count()
        self._lock = threading.Lock()
        self._planned: dict[Hashable, Guess] = {}
        self._under_way: dict[Hashable, _Work] = {}
        self._running: list[Future[Evidence | None]] = []
        self._by_trial: dict[tuple[str, float], _Work | None] = {}
        """None for those that have been asked for."""

    def plan(self, guesses: Iterable[Guess]) -> None:
        """Plan for when a probe next runs, so that a command which only replays does nothing."""
        wanted = {guess.name: guess for guess in guesses}
        with self._lock:
            self._planned = {name: one for name, one in self._planned.items() if one.lasts} | wanted
            for name, work in [*self._under_way.items()]:
                if name in wanted and not work.early.is_withdrawn:
                    work.early.chance = self._planned.pop(name).chance
                elif not work.guess.lasts or work.early.is_withdrawn:
                    self._under_way.pop(name).early.withdraw(even_if_begun=True)

    def start(self) -> None:
        with self._lock:
            planned, self._planned = self._planned, {}
            for guess in planned.values():
                self._folder = self._folder or self._held.enter_context(temporary_folder("ahead"))
                logs = self._folder / str(next(self._numbers))
                work = _Work(guess, Early(guess.chance, logs.with_suffix(".unwanted")), logs)
                self._under_way[guess.name], work.done = work, self._pool.submit(self._make, work)
                self._running = [*(one for one in self._running if not one.done()), work.done]

    def take(self, trial: Trial, logs: Path, on_wait: Callable[[], None]) -> Evidence | None:
        """Return a trial's run if it has begun, and move its logs. It is not begun after this."""
        with self._lock:
            work, self._by_trial[_key(trial)] = self._by_trial.get(_key(trial)), None
        if not (work and work.done):
            return None
        work.early.withdraw(even_if_begun=False)
        if not work.early.has_begun:
            return None
        on_wait()
        if work.done.exception() or not (run := work.done.result()):
            return None
        logs.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(work.logs, logs)
        return run

    def settle(self) -> None:
        """Give up all work, and wait for its end, so that a timed run has the machine to itself."""
        with self._lock:
            while self._under_way:
                self._under_way.popitem()[1].early.withdraw(even_if_begun=True)
        wait(self._running)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._held.close()

    def _make(self, work: _Work) -> Evidence | None:
        early, machines = work.early, self._machines
        if early.is_withdrawn or not (trial := work.guess.trial()):
            return None
        with self._lock:
            if _key(trial) in self._by_trial and not _is_given_up(self._by_trial[_key(trial)]):
                return None
            self._by_trial[_key(trial)] = work
        # Resolving mostly waits, but a build in vain costs a core.
        is_worth_it = early.chance >= _LIKELY or machines.has_idle_core(trial.repro)
        if is_worth_it and not early.is_withdrawn and machines.prefetch(trial.installed):
            return machines.execute_early(trial, work.logs, early)
        early.withdraw(even_if_begun=False)  # so that a later plan may have it made
        return None


def _key(trial: Trial) -> tuple[str, float]:
    return trial.key, trial.repro.timeout


def _is_given_up(work: _Work | None) -> bool:
    if not (work and work.done and work.early.is_withdrawn):
        return False
    return not (work.done.done() and not work.done.exception() and work.done.result())
