"""The parts of `torch.cuda` that only a driver could answer."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from ..hooks import wrap
from .gaps import refuse, refusing
from .patching import in_cuda

_OF_THE_DRIVER = (
    "cudart", "caching_allocator_alloc", "current_blas_handle",
    "graph_pool_handle", "make_graphed_callables",
)  # fmt: skip


def patch() -> None:
    names = (name for name in _OF_THE_DRIVER if hasattr(torch.cuda, name))
    in_cuda(**{name: refusing(f"torch.cuda.{name}") for name in names})
    for name in ("CUDAGraph", "ExternalStream", "MemPool"):
        if hasattr(torch.cuda, name):
            getattr(torch.cuda, name).__new__ = refusing(f"torch.cuda.{name}")
    for name, member in list(vars(torch._C).items()):
        if name.startswith(("_cuda_", "_nccl_")) and type(member) is type(len):
            wrap(torch._C, name, _unless_it_fails)
    torch.UntypedStorage._share_cuda_ = refusing("Sharing a GPU's tensor between processes")


def _unless_it_fails(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What is left of torch's CUDA bindings either reads a setting or reaches for the driver."""
    with contextlib.suppress(RuntimeError):
        return real(*args, **kwargs)
    return refuse(f"torch._C.{real.__name__}")
