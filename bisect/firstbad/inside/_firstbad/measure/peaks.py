"""Note which lines raise the peak of memory, on the host and on the GPUs.

The peak is read at every call and return, so this sees every allocator.
"""

from __future__ import annotations

import os
import sys
import threading
from resource import RUSAGE_SELF, getrusage
from time import perf_counter

from .. import records
from ..capture import exits
from . import clock, gpus

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_DEPTH = 12
_ASK_REAL_GPUS_EVERY = 0.001
"""Seconds. Their statistics are slow to read."""

_raised: dict[tuple[str, tuple[Any, ...]], int] = {}
_peaks = {"memory": 0, "gpu-memory": 0}
_asked = [0.0]


def install() -> None:
    def switch(importing: bool) -> None:
        sys.setprofile(None if importing else _on_event)
        if not importing:
            _peaks["memory"] = _of_host()

    clock.on_switch.append(switch)
    exits.before_end.insert(0, _write)
    os.register_at_fork(after_in_child=_raised.clear)
    threading.setprofile(_on_event)
    switch(False)


def _on_event(frame: Any, event: str, argument: object) -> None:
    for name, peak in (("memory", _of_host()), ("gpu-memory", _of_gpus())):
        if peak > _peaks[name]:
            key = name, _stack(frame.f_back if event == "call" else frame)
            _raised[key] = _raised.get(key, 0) + peak - _peaks[name]
            _peaks[name] = peak


def _of_host() -> int:
    return getrusage(RUSAGE_SELF).ru_maxrss * _RSS_UNIT


def _of_gpus() -> int:
    if virtual := sys.modules.get("_firstbad.virtual.memory"):
        return sum(getattr(virtual, "peak", {}).values())
    if "FIRSTBAD_HELD" in os.environ and perf_counter() > _asked[0] + _ASK_REAL_GPUS_EVERY:
        total = sum(peak for _, peak in gpus.peaks())
        _asked[0] = perf_counter()
        return total
    return 0


def _stack(frame: Any) -> tuple[Any, ...]:
    """List the frames from the innermost on, without ours and all that those have called."""
    found: list[Any] = []
    while frame and len(found) < _DEPTH:
        code = frame.f_code
        if not code.co_filename.startswith(records.OURS):
            name = getattr(code, "co_qualname", code.co_name)
            found.append((code.co_filename, frame.f_lineno or 0, name))
        elif code.co_name == "_dispatch":
            found.clear()
        frame = frame.f_back
    return tuple(found)


def _write() -> None:
    sys.setprofile(None)
    largest = sorted(_raised.items(), key=lambda item: -item[1])[:1000]
    records.write("peaks", raised=[(name, stack, size) for (name, stack), size in largest])
