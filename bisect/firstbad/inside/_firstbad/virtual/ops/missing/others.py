"""Forms of an operator that only CUDA takes. NotImplemented: this call is not of that form."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ...patching import VERSION

_aten = torch.ops.aten
_DIVISIONS = [
    name + end for name in ("div", "floor_divide", "fmod", "remainder") for end in ("", "_")
]


def _histc(x: Any, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    """Of integers, with which mixtures of experts count each expert's tokens."""
    if x.is_floating_point() or x.is_complex() or x.dtype == torch.bool:
        return NotImplemented
    op = _aten.histc.default
    return _into(out, op(x.double(), *args, **kwargs).to(x.dtype))


def _product(op: Any, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    """With a last argument `out_dtype`, which is wider than the factors."""
    *factors, dtype = args
    if not isinstance(dtype, torch.dtype) or factors[-1].dtype != factors[-2].dtype:
        return NotImplemented
    wide = torch.promote_types(dtype, torch.float32)
    return _into(out, op(*(one.to(wide) for one in factors), **kwargs).to(dtype))


def _softmax(op: Any, x: Any, dim: int, to_float: bool, out: Any = None) -> Any:
    """From float16 to float32 in one kernel."""
    is_ours = to_float and x.dtype == torch.float16
    return _into(out, op(x.float(), dim, False)) if is_ours else NotImplemented


def _softmax_backward(op: Any, grad: Any, result: Any, dim: int, dtype: Any) -> Any:
    is_ours = (grad.dtype, dtype) == (torch.float32, torch.float16)
    return op(grad, result, dim, grad.dtype).to(dtype) if is_ours else NotImplemented


def _of_booleans(op: Any, x: Any, out: Any = None) -> Any:
    if x.dtype != torch.bool:
        return NotImplemented
    return _into(out, op(x.long()) if op is _aten.trace.default else x.clone())


def _complex_nansum(
    x: Any, dims: Any = None, keep: bool = False, dtype: Any = None, out: Any = None
) -> Any:
    if not x.is_complex() or VERSION < (2, 1):
        return NotImplemented
    wide = x.to(torch.promote_types(x.dtype, torch.complex64))
    total = _aten.sum.dim_IntList(wide.masked_fill(wide.isnan(), 0), dims, keep)
    return _into(out, total.to(dtype or x.dtype))


def _by_zero(name: str, x: Any, divisor: Any, /, **kwargs: Any) -> Any:
    """A GPU divides an integer by zero without an error. The result means nothing."""
    divisor = torch.as_tensor(divisor)
    if torch.result_type(x, divisor).is_floating_point or divisor.all():
        return NotImplemented
    op = getattr(_aten, name)
    return op(x, divisor.masked_fill(divisor == 0, 1), **kwargs)


def _into(out: Any, result: Any) -> Any:
    return result if out is None else out.resize_(result.shape).copy_(result)


def _each(kernel: Any, *names: str) -> dict[str, Any]:
    return {name: functools.partial(kernel, getattr(_aten, name).default) for name in names}


KERNELS: dict[str, Any] = {
    "histc": _histc,
    "nansum": _complex_nansum,
    **_each(_of_booleans, "abs", "trace"),
    **{name: functools.partial(_by_zero, name) for name in _DIVISIONS},
    **_each(_product, "mm", "bmm", "addmm", "baddbmm"),
    **_each(_softmax, "_softmax", "_log_softmax"),
    **_each(_softmax_backward, "_softmax_backward_data", "_log_softmax_backward_data"),
}
