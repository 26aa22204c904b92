"""Which GPUs there are, and which one is current."""

from __future__ import annotations

import os
import threading
from typing import Any, Callable

import torch

from .. import records
from . import hardware
from .patching import VERSION

Device = torch.device
CPU = Device("cpu")
_FAKE = getattr(getattr(torch._C, "_TorchDispatchModeKey", None), "FAKE", None)


class _PerThread(threading.local):
    gpu = 0
    last_place = -1
    """Where its latest operator ran."""
    is_indexing = False
    """Whether it is in `x[index] = value`."""
    unwatched = False
    """While set, operators run as if there were no virtual GPUs."""


class _PerProcess:
    visible: list[int] | None = None
    """Fixed, as in CUDA, at the first use."""
    asked_driver = False
    """Even to ask the driver for a count makes CUDA unusable after a fork."""
    forked = False
    has_cuda_type = False
    """Whether the default type of tensor is one of `torch.cuda`."""


thread, process = _PerThread(), _PerProcess()
on_start: list[Callable[[], object]] = []
"""What is left until a process first uses a GPU."""


def visible() -> list[int]:
    """List this process's GPUs, by their numbers on the virtual machine."""
    return hardware.named() if process.visible is None else process.visible


def count() -> int:
    return len(visible())


def count_by_driver() -> int:
    process.asked_driver = True
    return count()


def is_available() -> bool:
    by_nvml = os.environ.get("PYTORCH_NVML_BASED_CUDA_CHECK") == "1"
    return (count() if by_nvml else count_by_driver()) > 0


def initialize() -> None:
    """Stand in for the start of CUDA, from which on the result rests on virtual GPUs."""
    if process.forked:
        records.write("emulated")
        raise RuntimeError(
            "Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, "
            "you must use the 'spawn' start method"
        )
    if process.visible is None:
        if not visible():
            raise RuntimeError("No CUDA GPUs are available")
        process.visible, torch.cuda._initialized = visible(), True
        for action in on_start:
            action()
        records.write("emulated")


def checked(gpu: int) -> int:
    initialize()
    if not 0 <= gpu < count():
        raise cuda_error("invalid device ordinal")
    return gpu


def cuda_error(what: str) -> Exception:
    kind: type[Exception] = torch.AcceleratorError if VERSION >= (2, 8) else RuntimeError
    return kind(f"CUDA error: {what}")


def gpu_named(device: Any) -> int | None:
    """Return the GPU that `0`, `"cuda"` or a `torch.device` names; None for any other device."""
    if device is None:
        return None
    if not isinstance(device, (str, Device)):
        return checked(device.__index__()) if hasattr(device, "__index__") else None
    device = Device(device)
    if device.type != "cuda":
        return None
    return checked(thread.gpu if device.index is None else device.index)


def gpu_or_current(device: Any = None) -> int:
    gpu = None if device == -1 else gpu_named(device)
    return checked(thread.gpu) if gpu is None else gpu


def is_faking() -> bool:
    """Whether FakeTensorMode is on, which keeps track of devices by itself."""
    return _FAKE is not None and torch._C._get_dispatch_mode(_FAKE) is not None


def disguised(device: Any) -> Any:
    """Name a device as torch's C++ code may see it: `cuda:N` is `cpu:N+1`, and `cpu` is `cpu:0`.

    C++ passes that index on to the operator, and ignores it otherwise. A plain `cpu` there is
    then C++'s own way to say "where the input is".
    """
    gpu = gpu_named(device)
    if gpu is not None:
        return Device("cpu", gpu + 1)
    return Device("cpu", 0) if device == "cpu" or device == CPU else device


def _after_fork() -> None:
    if not records.Fork.is_ours:
        process.forked = process.asked_driver or process.visible is not None


os.register_at_fork(after_in_child=_after_fork)
