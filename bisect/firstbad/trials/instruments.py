"""The instruments that run inside a probe: when each runs, and what reads what it wrote."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from firstbad.model.basics.digests import digest
from firstbad.model.packages.lock import Lock
from firstbad.model.repro import Repro
from firstbad.model.trial import Instrument
from firstbad.trials.supervisor.job import INSIDE, Job
from firstbad.trials.supervisor.readers.capture import Capture
from firstbad.trials.supervisor.readers.cases import Cases
from firstbad.trials.supervisor.readers.gpus import NoGpus, RealGpus, VirtualGpus
from firstbad.trials.supervisor.readers.kept import Peaks, Profile, Trace, Training
from firstbad.trials.supervisor.readers.measured.measures import Measures
from firstbad.trials.supervisor.readers.step import Reader


@dataclass(frozen=True)
class _Given:
    """What the choice goes by."""

    repro: Repro
    packages: Collection[str]
    on_gpu: bool
    shared: bool
    """Whether the environment is one of firstbad's, which share their files."""
    plain: bool

    @property
    def needs_virtual_gpus(self) -> bool:
        return "torch" in self.packages and not self.on_gpu and self.repro.virtual_gpus > 0


@dataclass(frozen=True)
class _Row:
    readers: tuple[type[Reader], ...] = ()
    when: Callable[[_Given], bool] = lambda given: False
    """When it runs without being asked for."""


# They start in this order, and are read in it.
_TABLE = {
    Instrument.SHORTCUTS: _Row(when=lambda given: not given.plain),
    Instrument.CAPTURE: _Row((Capture, Cases, NoGpus), when=lambda given: True),
    Instrument.PYTEST: _Row(when=lambda given: "pytest" in given.packages),
    Instrument.UNSHARE: _Row(when=lambda given: given.shared),
    Instrument.TRACE: _Row((Trace,)),
    Instrument.LOOPBACK: _Row(when=lambda given: "torch" in given.packages),
    Instrument.VIRTUAL: _Row((VirtualGpus,), when=lambda given: given.needs_virtual_gpus),
    Instrument.REAL: _Row((RealGpus,), when=lambda given: given.on_gpu),
    Instrument.MEASURE: _Row((Measures,), when=lambda given: True),
    Instrument.TRAINING: _Row((Training,)),
    Instrument.PROFILE: _Row((Profile,)),
    Instrument.PEAKS: _Row((Peaks,)),
}


def instruments_for(
    repro: Repro, lock: Lock, on_gpu: bool, shared: bool, plain: bool, asked: Collection[Instrument]
) -> dict[Instrument, str]:
    """Choose them, and name each by a digest of its source."""
    given = _Given(repro, lock.versions, on_gpu, shared, plain)
    return {one: _code(one) for one, row in _TABLE.items() if one in asked or row.when(given)}


def readers_for(job: Job) -> list[Reader]:
    return [reader(job) for one in job.trial.instruments for reader in _TABLE[one].readers]


@functools.cache
def _code(instrument: Instrument) -> str:
    return digest([p.read_bytes() for p in sorted(INSIDE.rglob("*.py")) if _owner(p) is instrument])


def _owner(path: Path) -> Instrument:
    """Name a file's instrument. Files that all share count for the one that always runs."""
    module = ".".join(path.relative_to(INSIDE).with_suffix("").parts[1:])
    around = (one for one in Instrument if f"{module}.".startswith(f"{one}."))
    return max(around, key=len, default=Instrument.CAPTURE)
