"""What the CPU code of bitsandbytes has only in later releases: all of 4 bits, and optimizers."""

from __future__ import annotations

import inspect
import math
import sys
from types import SimpleNamespace
from typing import Any, Sequence

import torch

from .. import gaps


def _blocks(values: Any, size: int) -> Any:
    flat = values.cpu().float().flatten()
    return torch.nn.functional.pad(flat, (0, -len(flat) % size)).view(-1, size)


def _encoded(values: Any, code: Any, size: int) -> tuple[Any, Any]:
    """Scale each block to 1, and find the nearest number of the code. Also return the scales."""
    blocks = _blocks(values, size)
    scales = blocks.abs().amax(1)
    numbers, order = code.cpu().float().sort()
    scaled = blocks / scales.clamp_min(1e-38)[:, None]
    return order[torch.bucketize(scaled, (numbers[1:] + numbers[:-1]) / 2)].flatten(), scales


def _decoded(indices: Any, scales: Any, code: Any, size: int, shape: Sequence[int]) -> Any:
    scaled = _blocks(code.cpu()[indices.cpu().long()], size) * scales.cpu()[:, None]
    return scaled.flatten()[: math.prod(shape)].view(*shape)


def _code(kind: str) -> Any:
    return sys.modules["bitsandbytes.functional"].get_4bit_type(kind, device="cpu")


def _quantize(values: Any, size: int, kind: str, storage: Any) -> tuple[Any, Any]:
    indices, scales = _encoded(values, _code(kind), size)
    pairs = indices.view(-1, 2)[: (values.numel() + 1) // 2]
    return (pairs[:, 0] * 16 + pairs[:, 1]).to(torch.uint8).view(storage)[:, None], scales


def _unpacked(packed: Any) -> Any:
    octets = packed.flatten().view(torch.uint8)
    return torch.stack([octets // 16, octets % 16], 1)


def _dequantize(packed: Any, scales: Any, size: int, kind: str, shape: Any, dtype: Any) -> Any:
    return _decoded(_unpacked(packed), scales, _code(kind), size, shape).to(dtype)


def _times(vector: Any, packed: Any, shape: Any, scales: Any, code: Any, size: int) -> Any:
    weights = _decoded(_unpacked(packed), scales, code, size, shape)
    return (vector.float() @ weights.T).to(vector.dtype)


FOUR_BITS: dict[str, Any] = {
    "bitsandbytes::quantize_4bit": _quantize,
    "bitsandbytes::dequantize_4bit": _dequantize,
    "bitsandbytes::gemv_4bit": _times,
}


def update(function: Any, /, *args: Any, **kwargs: Any) -> None:
    """Do the work of `optimizer_update_32bit` or `optimizer_update_8bit_blockwise`."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    a = SimpleNamespace(**given)
    if a.optimizer_name not in _RULES or given.get("max_unorm") or a.skip_zeros:
        gaps.refuse(f"The optimizer {a.optimizer_name} of bitsandbytes, as it is set")
    sys.modules[function.__module__].is_on_gpu([a.g, a.p, a.state1, a.state2])
    kept = [_State(given, number) for number in (1, 2) if given[f"state{number}"] is not None]
    states = [one.read() for one in kept]
    change = _RULES[a.optimizer_name](a, a.g.cpu().float() * a.gnorm_scale, *states)
    a.p.data.copy_(a.p.data.cpu().float() * (1 - a.lr * a.weight_decay) - a.lr * change)
    for one, state in zip(kept, states):
        one.write(state)


class _State:
    """One of an optimizer's moments, in 32 bits or in 8."""

    def __init__(self, given: Any, number: int) -> None:
        self.stored = given[f"state{number}"]
        self.code, self.scales = given.get(f"qmap{number}"), given.get(f"absmax{number}")
        is_fine = self.code is None or len(self.scales) == -(-self.stored.numel() // 256)
        self.size = 256 if is_fine else 2048  # as it was before 0.44

    def read(self) -> Any:
        if self.code is None:
            return self.stored.cpu()
        return _decoded(self.stored, self.scales, self.code, self.size, self.stored.shape)

    def write(self, values: Any) -> None:
        if self.code is not None:
            indices, scales = _encoded(values, self.code, self.size)
            values = indices[: values.numel()].view(values.shape)
            self.scales.copy_(scales)
        self.stored.copy_(values)


def _adam(a: Any, gradient: Any, mean: Any, square: Any) -> Any:
    mean.lerp_(gradient, 1 - a.beta1)
    square.lerp_(gradient * gradient, 1 - a.beta2)
    spread = (square / (1 - a.beta2**a.step)).sqrt() + a.eps
    return mean / (1 - a.beta1**a.step) / spread


def _lion(a: Any, gradient: Any, mean: Any) -> Any:
    change = mean.lerp(gradient, 1 - a.beta1).sign()
    mean.lerp_(gradient, 1 - a.beta2)
    return change


_RULES: dict[str, Any] = {"adam": _adam, "lion": _lion}
