"""bitsandbytes: its Python takes the branches for CUDA, and its operators run their CPU kernels.

Those exist from 0.46. What a release's CPU code lacks is in `bnb_kernels.py`, or else a gap.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
import os
from typing import Any

import torch

from ... import records
from ...hooks import after_import, wrap
from .. import devices, gaps
from ..patching import returning

_CPU_CODE = ["bitsandbytes/backends/cpu/", "bitsandbytes/backends/default/"]
_on_the_cpu: set[str] = set()
"""The operators that have a kernel there."""


def patch() -> None:
    wrap(ctypes.cdll, "LoadLibrary", _load)
    after_import("bitsandbytes._ops", lambda module: wrap(module, "register_kernel", _register))
    after_import("bitsandbytes.backends.default.ops", _compile_nothing)
    after_import("bitsandbytes.functional", _page_to_the_host)
    after_import("bitsandbytes.functional", _add_optimizers)


def stood_in(by: str) -> None:
    """Record it only in a process that uses a GPU."""
    if devices.process.visible is not None:
        records.stand_in("bitsandbytes", by, files=_CPU_CODE)


class _Library:
    """Poses as the build for CUDA, which ends the process when it finds no driver."""

    def __init__(self, for_cpu: Any) -> None:
        self._for_cpu = for_cpu

    def __getattr__(self, name: str) -> Any:
        # Not its kernels for AVX-512, which take weights in a layout of their own.
        if not name.startswith(("c", "get_")):
            raise AttributeError(name)
        if "_cpu" in name:
            return getattr(self._for_cpu, name)
        return gaps.refusing(f"The kernel {name} of bitsandbytes")


def _load(real: Any, name: Any) -> Any:
    folder, file = os.path.split(str(name))
    if not file.startswith("libbitsandbytes_"):
        return real(name)
    for_cpu = os.path.join(folder, "libbitsandbytes_cpu.so")
    return _Library(real(for_cpu) if os.path.exists(for_cpu) else None)


def _register(real: Any, name: str, device: str, /, *kernel: Any) -> Any:
    if device not in ("cpu", "default"):
        return real(name, device, *kernel)

    def register(function: Any) -> Any:
        from .bnb_kernels import FOUR_BITS

        # Only 0.46 has this one for the CPU alone. It knows neither fp4 nor FSDP's storage.
        is_partial = device == "cpu" and "_NF4_QUANT_TABLE" in function.__globals__
        ours = FOUR_BITS.get(name) if is_partial else None

        @functools.wraps(function)
        def recording(*args: Any, **kwargs: Any) -> Any:
            stood_in("4-bit kernels in plain torch" if ours else "its CPU kernels")
            return (ours or function)(*args, **kwargs)

        real(name, device, recording)
        _on_the_cpu.add(name)
        return function

    return register(*kernel) if kernel else register


def _compile_nothing(kernels: Any) -> None:
    """Its CPU code asks for torch.compile, which the program would not use on a GPU."""
    for name, member in list(vars(kernels).items()):
        if inspect.isfunction(member) and member.__module__ == kernels.__name__:
            setattr(kernels, name, inspect.unwrap(member))


def _page_to_the_host(functional: Any) -> None:
    """To torch, a tensor in CUDA's unified memory is one on the host."""

    def get_paged(*shape: int, dtype: Any = torch.float32, device: Any = None) -> Any:
        paged = torch.zeros(shape, dtype=dtype, device="cpu")
        paged.is_paged, paged.page_deviceid = True, devices.gpu_or_current(device)
        return paged

    def fill(tensor: Any, value: float, device: Any = None, prefetch: bool = True) -> None:
        tensor.fill_(value)

    vars(functional).update(get_paged=get_paged, fill=fill, prefetch_tensor=returning())


def _add_optimizers(functional: Any) -> None:
    for name in ("optimizer_update_32bit", "optimizer_update_8bit_blockwise"):
        wrap(functional, name, _update)


def _update(real: Any, /, *args: Any, **kwargs: Any) -> None:
    from .bnb_kernels import update

    if f"bitsandbytes::{real.__name__}" in _on_the_cpu:
        real(*args, **kwargs)
    else:
        stood_in("optimizers in plain torch")
        update(real, *args, **kwargs)
