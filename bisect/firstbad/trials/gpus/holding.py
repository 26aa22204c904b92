"""Run a trial on GPUs that nothing else uses, and on those that the repro turns out to choose."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from firstbad.environments.flocks import try_lock
from firstbad.model.evidence import Evidence
from firstbad.model.repro import Repro
from firstbad.model.trial import Trial
from firstbad.trials.gpus.inventory import HeldGpus, Inventory, Pool
from firstbad.trials.gpus.survey import survey

_LOOK_EVERY = 2.0
"""Seconds between two looks at GPUs that another program is using."""
_QUIET = 10.0
"""Seconds of waiting for another probe that are not worth a word."""
_MOST_CHOICES = 4


@dataclass(frozen=True)
class Holder:
    locks: Path
    """The folder by which probes keep out of each other's way."""
    pause: Callable[[float], None]
    notice: Callable[[str], None]

    def run(self, trial: Trial, run_on: Callable[[HeldGpus], Evidence]) -> Evidence:
        """Raises OSError if the machine lacks the trial's GPUs."""
        repro, kind, machine = trial.repro, str(trial.gpu), survey()
        pool, count = machine.pools(repro).get(kind, ()), repro.gpu_count
        if len(pool) < count:
            got = machine.trouble or ", ".join(gpu.name for gpu in machine.offered) or "no GPU"
            raise OSError(f"a probe needs {count} of {kind}, and was offered {got}")
        chosen: dict[str, None] = {}
        for _ in range(_MOST_CHOICES):
            with self._hold(pool, count, machine) as held:
                evidence = run_on(_described(held, repro, machine))
            chosen |= dict.fromkeys(evidence.chosen_gpus)
            repro = replace(repro, gpu_ids=tuple(chosen))
            if not evidence.chosen_gpus:
                break
            machine = survey()
            pool = machine.pools(repro).get(kind, ())
            if not (count := len(pool)):
                break
        return evidence

    @contextlib.contextmanager
    def _hold(self, pool: Pool, count: int, machine: Inventory | None) -> Iterator[Pool]:
        """Wait for `count` of the pool. `machine` is a survey that is still fresh."""
        told, began = "", time.monotonic()
        while True:
            with contextlib.ExitStack() as stack:
                unlocked = [gpu for gpu in pool if self._is_unlocked(gpu.id)]
                busy = {}
                if len(unlocked) >= count:
                    now = {gpu.id: gpu for gpu in (machine or survey()).gpus}
                    if lost := [gpu for gpu in pool if gpu.id not in now]:
                        raise OSError(f"nvidia-smi no longer lists the GPU {lost[0].id}")
                    busy = {gpu: now[gpu.id].busy for gpu in unlocked if now[gpu.id].busy}
                    held: Pool = ()
                    # A program that is idle now may be about to start.
                    free = (gpu for gpu in unlocked if gpu not in busy)
                    for gpu in sorted(free, key=lambda gpu: bool(now[gpu.id].programs)):
                        if len(held) < count and stack.enter_context(try_lock(self._lock(gpu.id))):
                            held += (gpu,)
                    if len(held) == count:
                        yield tuple(gpu for gpu in pool if gpu in held)
                        return
            # A survey from before a probe let go of its GPUs has those for busy.
            if (busy and not machine) or time.monotonic() - began > _QUIET:
                locked = {gpu: "another probe has it" for gpu in pool if gpu not in unlocked}
                said = "; ".join(
                    f"GPU {g.index or g.id}: {why}" for g, why in (busy | locked).items()
                )
                if said and told != (gist := re.sub(r"\d+(%| MiB)", "", said)):
                    self.notice(f"Waiting for busy GPUs ({said}). --device cpu takes virtual ones.")
                    told = gist
            # Nothing is held while waiting, and waiters fall out of step, so none blocks another.
            self.pause((_LOOK_EVERY if told and busy else 0.05) + os.urandom(1)[0] / 1000)
            machine = None

    def _is_unlocked(self, id: str) -> bool:
        with try_lock(self._lock(id)) as taken:
            return taken

    def _lock(self, id: str) -> Path:
        return self.locks / f"{id.replace('/', '-')}.lock"


def _described(held: Pool, repro: Repro, machine: Inventory) -> HeldGpus:
    """Name them by number, since some releases of vLLM and DeepSpeed cannot read a UUID."""
    ids = tuple(gpu.id for gpu in held)
    # Numbers that the repro wrote keep their meaning. Ours are nvidia-smi's.
    by_bus = not repro.gpu_ids or machine.by_bus or repro.numbers_gpus_by_bus
    numbers = tuple(gpu.index if by_bus else gpu.cuda_index for gpu in held)
    has_slices = any(gpu.is_slice for gpu in machine.gpus)  # which upset CUDA's numbers
    return HeldGpus(ids if has_slices else numbers, (*ids, *numbers), by_bus)
