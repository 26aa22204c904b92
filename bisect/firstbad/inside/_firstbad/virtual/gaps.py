"""What virtual GPUs cannot do, or only roughly. Each is recorded, whoever catches the error."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, NoReturn

import torch

from .. import records
from ..hooks import wrap
from .patching import in_cuda

_OF_THE_DRIVER = (
    "cudart", "utilization", "memory_usage", "temperature", "power_draw", "clock_rate",
    "list_gpu_processes", "memory_snapshot", "caching_allocator_alloc", "current_blas_handle",
    "graph_pool_handle", "make_graphed_callables",
)  # fmt: skip

met: list[str] = []
"""The gaps of this process so far."""


def note(call: str) -> None:
    met.append(call)
    records.write("gap", call=call)


def refuse(call: str) -> NoReturn:
    note(call)
    raise RuntimeError(f"{call} needs a real GPU")


@functools.lru_cache(maxsize=None)
def approximate(what: str) -> None:
    records.write("approximation", what=what)


def tf32_is_on() -> bool:
    with contextlib.suppress(RuntimeError):  # where its old and its new setting disagree
        return bool(torch.backends.cuda.matmul.allow_tf32)
    return True


def patch() -> None:
    names = (name for name in _OF_THE_DRIVER if hasattr(torch.cuda, name))
    in_cuda(**{name: _refusing(f"torch.cuda.{name}") for name in names})
    for name in ("CUDAGraph", "ExternalStream", "MemPool"):
        if hasattr(torch.cuda, name):
            getattr(torch.cuda, name).__new__ = _refusing(f"torch.cuda.{name}")
    for name, member in list(vars(torch._C).items()):
        if name.startswith(("_cuda_", "_nccl_")) and type(member) is type(len):
            wrap(torch._C, name, _unless_it_fails)
    torch.UntypedStorage._share_cuda_ = _refusing("Sharing a GPU's tensor between processes")


def _refusing(call: str) -> Any:
    return lambda *args, **kwargs: refuse(call)


def _unless_it_fails(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What is left of torch's CUDA bindings either reads a setting or reaches for the driver."""
    try:
        return real(*args, **kwargs)
    except RuntimeError:
        pass
    refuse(f"torch._C.{real.__name__}")
