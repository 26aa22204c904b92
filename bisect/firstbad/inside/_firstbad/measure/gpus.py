"""Read the peak of torch's memory on each GPU, real or virtual, whoever has reset it."""

from __future__ import annotations

import sys

from ..hooks import wrap_on_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_peaks: dict[int, int] = {}


def install() -> None:
    wrap_on_import("torch", "_C._cuda_resetPeakMemoryStats", _reset)
    wrap_on_import("torch", "_C._accelerator_resetPeakStats", _reset)


def peaks() -> list[tuple[int, int]]:
    for gpu, used in _statistics():
        _peaks[gpu] = max(_peaks.get(gpu, 0), used["peak"])
    return [(gpu, peak) for gpu, peak in _peaks.items() if peak]


def allocated() -> int:
    """Count the bytes that were ever allocated."""
    return sum(used["allocated"] for _, used in _statistics())


def _statistics() -> list[tuple[int, dict[str, int]]]:
    try:
        cuda = sys.modules["torch"].cuda
        gpus = range(cuda.device_count() if cuda.is_initialized() else 0)
        return [(n, cuda.memory_stats_as_nested_dict(n)["allocated_bytes"]["all"]) for n in gpus]
    except (KeyError, AttributeError, RuntimeError):
        return []


def _reset(real: Any, /, *args: Any) -> Any:
    peaks()
    return real(*args)
