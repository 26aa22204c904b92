"""torch.compile, triton and nvcc, whose code would run on the GPU itself."""

from __future__ import annotations

import functools
import sys
from typing import Any

import torch

from ...hooks import on_event, wrap, wrap_on_import
from ..gaps import approximate, refuse


def patch() -> None:
    wrap(torch, "compile", _eagerly)
    wrap_on_import("torch.utils.cpp_extension", "_jit_compile", _refuse_nvcc)
    on_event("ctypes.dlopen", _on_library)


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


def _on_library(name: object) -> None:
    if str(name).rpartition("/")[2].startswith("libcuda.so"):
        approximate("a library looked for a GPU in libcuda.so, which has none")
