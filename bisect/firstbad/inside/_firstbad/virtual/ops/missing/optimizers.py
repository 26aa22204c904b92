"""Gradient scaling and the fused optimizers, which older releases have only for CUDA."""

from __future__ import annotations

import math
from typing import Any

import torch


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


KERNELS: dict[str, Any] = {
    "_amp_foreach_non_finite_check_and_unscale_": _unscale,
    "_amp_update_scale_": _update_scale,
    "_fused_adam_": _fused_adam(decoupled=False),
    "_fused_adamw_": _fused_adam(decoupled=True),
    "_fused_sgd_": _fused_sgd,
}
