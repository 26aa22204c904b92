"""Measure each process with no change to its script, and write it all down as the process ends."""

from __future__ import annotations

import os
from io import FileIO

from .. import records
from ..capture import exits
from . import clock, gpus, printed, series


def install() -> None:
    for part in (clock, printed, series, gpus):
        part.install()
    exits.before_end.append(_write)
    os.register_at_fork(after_in_child=_forget)


def _write() -> None:
    records.write(
        "measured",
        **clock.totals(),
        rank=records.rank(),
        peak=_peak_memory(),
        gpus=gpus.peaks(),
        counts={**records.totals, "allocated-bytes": gpus.allocated()},
        series=series.logged,
        series_cut=sorted(series.cut),
        stdout=printed.stdout.finish(),
        stderr=printed.stderr.finish(),
    )


def _forget() -> None:
    records.totals.update(dict.fromkeys(records.totals, 0))
    for part in (clock, printed, series):
        part.forget()


def _peak_memory() -> int:
    """Read the kernel's mark. `ru_maxrss` would start at that of the process before `exec`."""
    try:
        with FileIO("/proc/self/status") as status:
            return 1024 * int(status.readall().partition(b"VmHWM:")[2].split()[0])
    except (OSError, IndexError):
        return 0
