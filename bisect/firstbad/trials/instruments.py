"""Choose the code that runs inside a probe, and name each part by a digest of its source."""

import functools
from collections.abc import Collection
from pathlib import Path

from firstbad.model.basics.digests import digest
from firstbad.model.packages.lock import Lock
from firstbad.model.repro import Repro
from firstbad.model.trial import Instrument
from firstbad.trials.supervisor.job import INSIDE


def instruments_for(
    repro: Repro, lock: Lock, on_gpu: bool, shared: bool, plain: bool, asked: Collection[Instrument]
) -> dict[Instrument, str]:
    """Choose them, in the order in which they start. `shared` is for firstbad's environments."""
    has_torch = "torch" in lock.versions
    wanted = {
        Instrument.SHORTCUTS: not plain,
        Instrument.CAPTURE: True,
        Instrument.PYTEST: "pytest" in lock.versions,
        Instrument.UNSHARE: shared,
        Instrument.TRACE: Instrument.TRACE in asked,
        Instrument.LOOPBACK: has_torch,
        Instrument.VIRTUAL: has_torch and not on_gpu and repro.virtual_gpus > 0,
        Instrument.REAL: on_gpu,
        Instrument.MEASURE: True,
    } | dict.fromkeys(asked, True)
    return {instrument: _code(instrument) for instrument, runs in wanted.items() if runs}


@functools.cache
def _code(instrument: Instrument) -> str:
    return digest([p.read_bytes() for p in sorted(INSIDE.rglob("*.py")) if _owner(p) is instrument])


def _owner(path: Path) -> Instrument:
    """Name a file's instrument. Files that all share count for the one that always runs."""
    module = ".".join(path.relative_to(INSIDE).with_suffix("").parts[1:])
    around = (one for one in Instrument if f"{module}.".startswith(f"{one}."))
    return max(around, key=len, default=Instrument.CAPTURE)
