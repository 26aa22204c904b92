"""Follow the memory of all of a launch's processes together."""

import contextlib
import re
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from firstbad.trials.supervisor import cleanup

_OFTENEST = 0.05
_SHARE_OF_A_CORE = 0.02


@dataclass
class _Look:
    total: int = 0
    sizes: dict[int, tuple[int, int]] = field(default_factory=dict)
    """Each process's resident bytes then, and its own peak until then."""


class Memory:
    """Looks at intervals. What falls between two looks shows in each process's own peak."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _OFTENEST
        self._peak = 0
        self._latest: dict[int, _Look] = {}

    def look(self, left_out: Collection[int]) -> None:
        began = time.monotonic()
        if began < self._due:
            return
        self._take([p for p in cleanup.descendants() if p.pid not in left_out and _resident(p)])
        self._due = began + max(_OFTENEST, (time.monotonic() - began) / _SHARE_OF_A_CORE)

    def _take(self, family: Sequence[psutil.Process]) -> None:
        look, spikes = _Look(), 0
        for process in family:
            with contextlib.suppress(psutil.Error, OSError):
                resident, own_peak = process.memory_info().rss, _own_peak(process.pid)
                # A page that several share, as after a fork, counts once.
                about = process.memory_full_info() if len(family) > 1 else None
                look.total += getattr(about, "pss", resident)
                before = self._latest.get(process.pid)
                if before and own_peak > before.sizes[process.pid][1]:
                    spikes += max(own_peak - resident, 0)
                look.sizes[process.pid] = resident, own_peak
        # One that has ended meanwhile has left its shared pages to be counted again.
        if all(map(_resident, family)):
            self._latest |= dict.fromkeys(look.sizes, look)
            self._peak = max(self._peak, look.total + spikes)

    def peak(self, final: Mapping[int, int]) -> int:
        """Estimate it. `final` has each process's own peak as it ended."""
        totals = {id(look): look.total for look in self._latest.values()}
        for pid, look in self._latest.items():
            resident, seen = look.sizes[pid]
            if final.get(pid, 0) > seen:
                totals[id(look)] += final[pid] - resident
        return max(self._peak, 0, *totals.values(), *final.values())


def _resident(process: psutil.Process) -> int:
    """Return its bytes: none once it has ended, even if nobody has waited for it."""
    with contextlib.suppress(psutil.Error, OSError):
        return int(process.memory_info().rss)
    return 0


def _own_peak(pid: int) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(rb"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes()):
            return 1024 * int(found[1])
    return 0
