"""The parts of batch normalization between which `SyncBatchNorm` exchanges its statistics."""

from __future__ import annotations

from typing import Any

import torch


def _stats(x: Any, eps: float) -> Any:
    variance, mean = torch.var_mean(_wide(x), _all_but_channels(x), unbiased=False)
    return mean, (variance + eps).rsqrt()


def _gather_stats(
    x: Any, means: Any, invstds: Any, running_mean: Any, running_var: Any, momentum: float,
    eps: float, counts: Any,
) -> Any:  # fmt: skip
    """Combine the ranks' statistics, of which each has a row."""
    counts = (means.new_ones(len(means)) * counts).to(means.dtype)[:, None]
    total = counts.sum()
    mean = (means * counts).sum(0) / total
    squares = ((invstds**-2 - eps + (means - mean) ** 2) * counts).sum(0)
    for running, new in (running_mean, mean), (running_var, squares / (total - 1)):
        if running is not None:
            running.copy_((1 - momentum) * running + momentum * new)
    return mean, (squares / total + eps).rsqrt()


def _normalize(x: Any, weight: Any, bias: Any, mean: Any, invstd: Any, eps: float) -> Any:
    gain = invstd if weight is None else invstd * weight
    result = (_wide(x) - _along(mean, x)) * _along(gain, x)
    return (result if bias is None else result + _along(bias, x)).to(x.dtype)


def _backward_sums(grad: Any, x: Any, mean: Any, invstd: Any, weight: Any, *wanted: bool) -> Any:
    plain = _wide(grad).sum(_all_but_channels(x))
    centered = (_wide(grad) * (x - _along(mean, x))).sum(_all_but_channels(x))
    kind = (mean if weight is None else weight).dtype
    results = plain, centered, (centered * invstd).to(kind), plain.to(kind, copy=True)
    return tuple(one if wants else None for one, wants in zip(results, (wanted[0], *wanted)))


def _backward(
    grad: Any, x: Any, mean: Any, invstd: Any, weight: Any, plain: Any, centered: Any, counts: Any
) -> Any:
    total, gain = counts.sum(), invstd if weight is None else invstd * weight
    slope = _along(centered / total * invstd**2, x)
    own = _wide(grad) - _along(plain / total, x) - (x - _along(mean, x)) * slope
    return (own * _along(gain, x)).to(x.dtype)


def _wide(x: Any) -> Any:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _all_but_channels(x: Any) -> list[int]:
    return [0, *range(2, x.dim())]


def _along(per_channel: Any, x: Any) -> Any:
    return per_channel.view(-1, *[1] * (x.dim() - 2))


KERNELS: dict[str, Any] = {
    "batch_norm_stats": _stats,
    "batch_norm_gather_stats": _gather_stats,
    "batch_norm_gather_stats_with_counts": _gather_stats,
    "batch_norm_elemt": _normalize,
    "batch_norm_backward_reduce": _backward_sums,
    "batch_norm_backward_elemt": _backward,
}
