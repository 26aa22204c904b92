"""Fake tensors on a GPU, with which `torch.export` traces. C++ sees their real device."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any

import torch

from ...hooks import wrap_on_import
from .. import devices
from ..patching import BASE, returning

_CUDA, _META = 1, 14
"""Of `c10::DeviceType`."""


def patch() -> None:
    module = "torch._subclasses.fake_tensor"
    wrap_on_import(module, "FakeTensor.__new__", _made)
    for name in ("init_gpu_context", "init_cuda_context"):
        wrap_on_import(module, name, returning())


def call(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that takes a device. C++ would ask the driver which GPU is meant."""
    if real is BASE.cuda:
        named = kwargs.pop("device", args[1] if args[1:] else None)
        real, args = BASE.to, (args[0], "cuda" if named is None else named, *args[2:])
    args, kwargs = tuple(map(_numbered, args)), {k: _numbered(v) for k, v in kwargs.items()}
    device = kwargs.get("device")
    if real.__name__ in ("tensor", "as_tensor") and getattr(device, "type", None) == "cuda":
        made = real(*args, **{**kwargs, "device": devices.CPU})
        made.constant = None  # or its value would really be sent to the GPU
        return BASE.to(made, device)
    return real(*args, **kwargs)


def _numbered(value: Any) -> Any:
    if isinstance(value, (str, devices.Device)) and str(value).startswith("cuda"):
        _guard_nothing()
        return devices.Device("cuda", devices.gpu_or_current(value))
    return value


def _made(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    if any(getattr(one, "type", None) == "cuda" for one in (*args[3:], kwargs.get("device"))):
        _guard_nothing()
    return real(*args, **kwargs)


@functools.lru_cache(maxsize=None)
def _guard_nothing() -> None:
    """An operator's guard would choose its GPU through the driver. Meta's guard does nothing."""
    library = ctypes.CDLL(os.path.join(os.path.dirname(torch.__file__), "lib", "libc10.so"))
    symbol = "_ZN3c104impl26device_guard_impl_registryE"
    guards = (ctypes.c_void_p * (_META + 1)).in_dll(library, symbol)
    guards[_CUDA] = guards[_META]
