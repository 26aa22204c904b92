"""Count the bytes on each virtual GPU. Nothing is cached, so what is reserved is allocated."""

from __future__ import annotations

from collections import Counter
from typing import Any, Callable

import torch

from . import devices, hardware
from .patching import VERSION, in_c, in_cuda, returning

TOTAL = hardware.MEMORY
_BLOCK = 512
"""CUDA's allocator rounds up to this."""

before_counting: list[Callable[[], None]] = []
_now: Counter[int] = Counter()
peak: Counter[int] = Counter()
_ever: Counter[int] = Counter()
_fraction: dict[int, float] = {}


def patch() -> None:
    nothing = returning()
    in_c(_cuda_memoryStats=_nested_stats, _cuda_resetPeakMemoryStats=_reset_peak)
    in_c(_cuda_emptyCache=nothing, _cuda_resetAccumulatedMemoryStats=nothing)
    in_c(_cuda_setMemoryFraction=lambda fraction, gpu: _fraction.update({gpu: fraction}))
    in_c(_cuda_getMemoryFraction=lambda gpu: _fraction.get(gpu, 1.0))
    in_c(_cuda_getAllocatorBackend=returning("native"), _cuda_clearCublasWorkspaces=nothing)
    in_c(_cuda_cudaCachingAllocator_set_allocator_settings=nothing, _cuda_ipc_collect=nothing)
    in_c(_accelerator_getDeviceStats=_nested_stats, _accelerator_resetPeakStats=_reset_peak)
    in_c(_accelerator_emptyCache=nothing, _accelerator_resetAccumulatedStats=nothing)
    in_c(_accelerator_getMemoryInfo=_free_and_total, _host_emptyCache=nothing)
    in_c(_accelerator_isAllocatorInitialized=lambda: torch.cuda.is_initialized())
    in_cuda(mem_get_info=_free_and_total)


def reallocate(gpu: int, old: int, new: int) -> None:
    grown = _rounded(new) - _rounded(old)
    check_room(gpu, grown)
    _now[gpu] += grown
    _ever[gpu] += max(grown, 0)
    if _now[gpu] > peak[gpu]:
        peak[gpu] = _now[gpu]


def free(gpu: int, size: int, now: Counter[int] = _now) -> None:
    now[gpu] -= -(-size // 512) * 512  # bound early, as tensors outlive this module's names


def check_room(gpu: int, size: int) -> None:
    limit = TOTAL * _fraction.get(gpu, 1.0)
    if size <= 0 or _now[gpu] + size <= limit or _allocated(gpu) + size <= limit:
        return
    wanted, total, left = (_amount(n) for n in (size, TOTAL, TOTAL - _now[gpu]))
    rest = f". GPU {gpu} has a total capacity of {total} of which {left} is free."
    if VERSION < (2, 1):
        rest = f" (GPU {gpu}; {total} total capacity; {left} free)"
    raise torch.cuda.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {wanted}{rest}")


def _allocated(gpu: int) -> int:
    for action in before_counting:
        action()
    return _now[gpu]


def _rounded(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


def _amount(size: int) -> str:
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size > 2**power:
            return f"{size / 2**power:.2f} {unit}"
    return f"{size} bytes"


def _reset_peak(gpu: int) -> None:
    peak[gpu] = _allocated(devices.checked(gpu))


def _free_and_total(device: Any = None) -> tuple[int, int]:
    return TOTAL - _allocated(devices.gpu_or_current(device)), TOTAL


def _nested_stats(gpu: int) -> dict[str, Any]:
    now = _allocated(gpu)
    used = {"current": now, "peak": peak[gpu], "allocated": _ever[gpu], "freed": _ever[gpu] - now}
    none = dict.fromkeys(used, 0)
    stats: dict[str, Any] = {"num_alloc_retries": 0, "num_ooms": 0, "max_split_size": -1}
    stats.update(num_device_alloc=0, num_device_free=0, num_sync_all_streams=0)
    stats.update(oversize_allocations=none, oversize_segments=none)
    for name in ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes"):
        stats[name] = {"all": used, "large_pool": used, "small_pool": none}
    for name in ("allocation", "segment", "active", "inactive_split", "inactive_split_bytes"):
        stats[name] = dict.fromkeys(("all", "large_pool", "small_pool"), none)
    return stats
