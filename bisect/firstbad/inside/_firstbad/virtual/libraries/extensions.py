"""Code that is built for CUDA, or loads its driver."""

from __future__ import annotations

from typing import Any

from ...hooks import on_event, wrap_on_import
from ..gaps import doubt, refuse


def patch() -> None:
    wrap_on_import("torch.utils.cpp_extension", "_jit_compile", _refuse_nvcc)
    on_event("ctypes.dlopen", _on_library)


def _refuse_nvcc(real: Any, name: str, sources: Any, /, *args: Any, **kwargs: Any) -> Any:
    if any(str(source).endswith(".cu") for source in sources):
        refuse(f"The CUDA extension {name}")
    return real(name, sources, *args, **kwargs)


def _on_library(name: object) -> None:
    """Libraries try it when they are imported. Finding no GPU there may be why a probe fails."""
    if str(name).rpartition("/")[2].startswith("libcuda.so"):
        doubt("libcuda.so")
