"""Run a GPU's operator on the CPU, also where this torch has no CPU kernel for it."""

from __future__ import annotations

import math
import re
from typing import Any

import torch
from torch.utils._pytree import tree_map

from .. import gaps

_HALVES = (torch.float16, torch.bfloat16)
_NOT_FOR_HALF = re.compile(r"not implemented for '(Half|BFloat16)'|(?i:half|float16).* on CPU")
_NO_CPU_KERNEL = "with arguments from the 'CPU' backend"
_MATMULS = {"aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm"}


def run(op: Any, args: Any, kwargs: Any) -> Any:
    name = op._schema.name
    if name in _MATMULS and args[0].dtype == torch.float32 and gaps.tf32_is_on():
        gaps.approximate("tf32 matrix products ran in full float32")
    try:
        result = op(*args, **kwargs)
    except RuntimeError as error:  # NotImplementedError is one too
        if _NO_CPU_KERNEL not in str(error) and not _NOT_FOR_HALF.search(str(error)):
            raise
        has_kernel = _NO_CPU_KERNEL not in str(error)
    else:
        if not name.startswith(("aten::", "prim", "profiler::", "fsdp::")):
            gaps.approximate(f"{name} ran its CPU kernel")
        return result
    if has_kernel:
        return _in_float32(op, args, kwargs)
    return _STAND_INS.get(name, lambda *_, **__: gaps.refuse(name))(*args, **kwargs)


def _in_float32(op: Any, args: Any, kwargs: Any) -> Any:
    """Compute in float32 and round the result, which is what CUDA's kernels for halves do."""
    widened: dict[int, tuple[Any, Any]] = {}
    narrow = []

    def widen(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.dtype in _HALVES:
            narrow.append(value.dtype)
            wide = value.float()
            widened[id(wide)] = (wide, value)
            return wide
        if isinstance(value, torch.dtype) and value in _HALVES:
            narrow.insert(0, value)
            return torch.float32
        return value

    def round_off(value: Any) -> Any:
        if id(value) in widened:  # it was written in place
            return widened[id(value)][1].resize_(value.shape).copy_(value)
        is_wide = isinstance(value, torch.Tensor) and value.dtype == torch.float32
        return value.to(narrow[0]) if is_wide and narrow else value

    args, kwargs = tree_map(widen, (args, kwargs))
    result = op(*args, **kwargs)
    if result is None:  # of a list that is written in place
        tree_map(round_off, args[0])
    return tree_map(round_off, result)


def _unscale(grads: Any, found_inf: Any, inv_scale: Any) -> None:
    """To torch 2.2."""
    for grad in grads:
        if not grad.float().isfinite().all():
            found_inf.fill_(1.0)
        grad.mul_(inv_scale.item())


def _update_scale(
    scale: Any, successes: Any, found_inf: Any, growth: float, backoff: float, interval: int
) -> Any:
    """To torch 2.2."""
    successes.fill_(0 if found_inf.item() else successes.item() + 1)
    if found_inf.item():
        scale.mul_(backoff)
    elif successes.item() == interval:
        successes.zero_()
        if (scale * growth).isfinite().all():
            scale.mul_(growth)
    return scale


def _fused_adam(decoupled: bool) -> Any:
    """To torch 2.3."""

    def step(
        params: Any, grads: Any, means: Any, squares: Any, maxima: Any, steps: Any, **o: Any
    ) -> None:
        if o.get("found_inf") is not None and o["found_inf"].item():
            return
        lr, beta1, beta2 = float(o["lr"]), o["beta1"], o["beta2"]
        for at, param in enumerate(params):
            value, grad = param.double(), _unscaled(grads[at], o).double()
            if decoupled:
                value = value * (1 - lr * o["weight_decay"])
            else:
                grad = grad + o["weight_decay"] * value
            mean = beta1 * means[at].double() + (1 - beta1) * grad
            square = beta2 * squares[at].double() + (1 - beta2) * grad * grad
            means[at].copy_(mean)
            squares[at].copy_(square)
            if o["amsgrad"]:
                square = torch.maximum(maxima[at].double(), square)
                maxima[at].copy_(square)
            count = steps[at].item()
            spread = square.sqrt() / math.sqrt(1 - beta2**count) + o["eps"]
            param.copy_(value - lr / (1 - beta1**count) * mean / spread)

    return step


def _fused_sgd(params: Any, grads: Any, buffers: Any, **o: Any) -> None:
    """In torch 2.3."""
    if o.get("found_inf") is not None and o["found_inf"].item():
        return
    for at, param in enumerate(params):
        change = _unscaled(grads[at], o) + o["weight_decay"] * param
        if buffers:
            later = o["momentum"] * buffers[at] + (1 - o["dampening"]) * change
            buffers[at].copy_(change if o["is_first_step"] else later)
            change = change + o["momentum"] * buffers[at] if o["nesterov"] else buffers[at]
        param.sub_(float(o["lr"]) * change)


def _unscaled(grad: Any, options: Any) -> Any:
    if options.get("grad_scale") is not None:
        grad.div_(options["grad_scale"].item())
    return -grad if options["maximize"] else grad


_STAND_INS: dict[str, Any] = {
    "aten::_amp_foreach_non_finite_check_and_unscale_": _unscale,
    "aten::_amp_update_scale_": _update_scale,
    "aten::_fused_adam_": _fused_adam(decoupled=False),
    "aten::_fused_adamw_": _fused_adam(decoupled=True),
    "aten::_fused_sgd_": _fused_sgd,
}
