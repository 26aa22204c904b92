"""Operators that C++ builds of others, and builds otherwise once it sees a GPU."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import torch

from .. import devices
from ..patching import VERSION, has_kernel
from . import attention

_PARTS = "CompositeImplicitAutograd"


def patch() -> None:
    devices.on_start.append(_register)


@functools.lru_cache(maxsize=None)
def kernel_of(op: Any) -> Any:
    real = functools.partial(op._op_dk, getattr(torch._C.DispatchKey, _PARTS))
    ours = _OURS.get(op._schema.name.replace("aten::", ""))
    return functools.partial(ours, real) if ours else real


@functools.lru_cache(maxsize=None)
def _register() -> Any:
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of each kernel that is replaced
        for op in (getattr(torch.ops.aten, name).default for name in _OURS):
            for key in ("AutogradCPU", "AutogradCUDA"):  # the second is for fake tensors
                if has_kernel(op, _PARTS):
                    library.impl(op, kernel_of(op), key)
    return library


def _transform(real: Any, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    """cuFFT takes halves."""
    halves = (torch.float16, torch.complex32, *[torch.bfloat16] * (VERSION >= (2, 14)))
    if x.dtype not in halves or not x.is_cuda:
        return real(x, *args, **kwargs)
    result = real(x.to(torch.complex64 if x.is_complex() else torch.float32), *args, **kwargs)
    if x.dtype == torch.bfloat16:
        return result
    return result.to(torch.complex32 if result.is_complex() else torch.float16)


_TRANSFORMS = [
    f"fft_{kind}fft{dims}" for kind in ("", "i", "r", "ir", "h", "ih") for dims in ("", "2", "n")
]
_OURS: dict[str, Any] = {
    "scaled_dot_product_attention": attention.attend,
    **dict.fromkeys(_TRANSFORMS, _transform),
}
