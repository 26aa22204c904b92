"""What virtual GPUs cannot do, or only roughly. Each is recorded, whoever catches the error."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, NoReturn

import torch

from .. import records
from ..hooks import after_import, on_event, wrap, wrap_on_import
from .patching import in_cuda

_OF_THE_DRIVER = (
    "cudart", "utilization", "memory_usage", "temperature", "power_draw", "clock_rate",
    "list_gpu_processes", "memory_snapshot", "caching_allocator_alloc", "current_blas_handle",
    "graph_pool_handle", "make_graphed_callables",
)  # fmt: skip


def refuse(call: str) -> NoReturn:
    records.write("gap", call=call)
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
    wrap(torch, "compile", _eagerly)
    wrap_on_import("torch.utils.cpp_extension", "_jit_compile", _refuse_nvcc)
    # Not torch's, but a launch goes straight to the driver.
    after_import("triton.runtime.jit", lambda module: _refuse_launches(module.JITFunction))
    after_import("triton.runtime.autotuner", lambda module: _refuse_launches(module.Autotuner))
    on_event("ctypes.dlopen", _on_library)


def _refusing(call: str) -> Any:
    return lambda *args, **kwargs: refuse(call)


def _unless_it_fails(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What is left of torch's CUDA bindings either reads a setting or reaches for the driver."""
    try:
        return real(*args, **kwargs)
    except RuntimeError:
        pass
    refuse(f"torch._C.{real.__name__}")


def _eagerly(real: Any, model: Any = None, **options: Any) -> Any:
    """Compile nothing, but wrap a module as ever, since its `_orig_mod` shows in checkpoints."""
    if model is None:
        return functools.partial(_eagerly, real, **options)
    approximate("torch.compile ran its code eagerly")
    __import__("torch._dynamo")
    return sys.modules["torch._dynamo"].disable(model)


def _refuse_nvcc(real: Any, name: str, sources: Any, /, *args: Any, **kwargs: Any) -> Any:
    if any(str(source).endswith(".cu") for source in sources):
        refuse(f"The CUDA extension {name}")
    return real(name, sources, *args, **kwargs)


def _refuse_launches(kernel: Any) -> None:
    def launch(self: Any, grid: Any) -> NoReturn:
        function = self
        while hasattr(function, "fn"):
            function = function.fn
        refuse(f"The triton kernel {function.__name__}")

    kernel.__getitem__ = launch


def _on_library(name: object) -> None:
    if str(name).rpartition("/")[2].startswith("libcuda.so"):
        records.write("gap", call="libcuda.so")
