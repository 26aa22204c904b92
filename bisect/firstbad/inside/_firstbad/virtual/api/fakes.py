"""Fake tensors on a GPU, with which `torch.export` traces. C++ sees their real device."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any

import torch

from ...hooks import wrap_on_import

_CUDA, _META = 1, 14
"""Of `c10::DeviceType`."""


def patch() -> None:
    wrap_on_import("torch._subclasses.fake_tensor", "FakeTensor.__new__", _made)
    wrap_on_import("torch._subclasses.fake_tensor", "init_gpu_context", lambda real, device: None)


def _made(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    if any(getattr(one, "type", None) == "cuda" for one in (*args[3:], kwargs.get("device"))):
        _guard_nothing()
    return real(*args, **kwargs)


@functools.lru_cache(maxsize=None)
def _guard_nothing() -> None:
    """Each operator would make its GPU the current one, through the driver. Meta's guard is idle."""
    library = ctypes.CDLL(os.path.join(os.path.dirname(torch.__file__), "lib", "libc10.so"))
    symbol = "_ZN3c104impl26device_guard_impl_registryE"
    guards = (ctypes.c_void_p * (_META + 1)).in_dll(library, symbol)
    guards[_CUDA] = guards[_META]
