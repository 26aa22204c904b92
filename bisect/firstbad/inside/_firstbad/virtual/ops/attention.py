"""Choose the kernel of `scaled_dot_product_attention` as an A100 does, and not as the CPU does."""

from __future__ import annotations

import functools
import math
import types
from typing import Any

import torch

from ..patching import VERSION, by_name, in_c, returning

_aten = torch.ops.aten
_OP = _aten.scaled_dot_product_attention.default
_HALVES = (torch.float16, torch.bfloat16)
_NUMBERS = {"flash": 1, "mem_efficient": 2, "math": 0, "cudnn": 3}
"""Each kernel's in `SDPBackend`, in the order in which they are tried."""


def patch() -> None:
    in_c(_is_flash_attention_available=returning(True))
    for kind in ("flash", "mem_efficient", "cudnn"):
        in_c(**{f"_can_use_{kind}_attention": functools.partial(_can_use, kind)})


def attend(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    call = _call(args, kwargs)
    inputs = query, key, value = call.query, call.key, call.value
    if len({one.device.type for one in inputs}) > 1:
        raise RuntimeError(
            "Expected query, key, and value to have the same device type, but got query.device: "
            f"{query.device} key.device: {key.device} and value.device: {value.device} instead."
        )
    if not query.is_cuda or not _is_usual(call):
        return real(*args, **kwargs)
    kind, mask, rest = _choice(call), call.attn_mask, (call.dropout, call.is_causal)
    scale = {"scale": call.scale} if VERSION >= (2, 1) else {}
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, -math.inf)
    if kind == "math":
        grouped = {"enable_gqa": True} if call.enable_gqa else {}
        return _aten._scaled_dot_product_attention_math(*inputs, mask, *rest, **scale, **grouped)[0]
    if kind == "flash" or (kind == "cudnn" and VERSION < (2, 5)):
        return _aten._scaled_dot_product_flash_attention(*inputs, *rest, **scale)[0]
    if VERSION < (2, 1):
        return _aten._scaled_dot_product_efficient_attention(*inputs, True, call.is_causal)[0]
    if mask is not None:
        if mask.dtype != query.dtype and kind != "cudnn":
            raise RuntimeError("invalid dtype for bias - should match query's dtype")
        mask = mask.expand(*query.shape[:3], key.size(2))
    fused = "cudnn" if kind == "cudnn" else "efficient"
    op = getattr(_aten, f"_scaled_dot_product_{fused}_attention")
    return op(*inputs, mask, True, *rest, **scale)[0]


def number_of_choice(*args: Any, **kwargs: Any) -> int:
    """Stand for `_fused_sdp_choice`."""
    return _NUMBERS[_choice(_call(args, kwargs))]


def _call(args: Any, kwargs: Any) -> Any:
    """Name the arguments as `SDPAParams` does."""
    given = {"enable_gqa": False, **by_name(_OP, args, kwargs)}
    return types.SimpleNamespace(dropout=given["dropout_p"], **given)


def _is_usual(call: Any) -> bool:
    """What is not, torch refuses or answers before it chooses a kernel."""
    inputs, mask = (call.query, call.key, call.value), call.attn_mask
    if any(one.is_nested or one.dim() < 2 or one.dtype != inputs[0].dtype for one in inputs):
        return False
    fits = mask is None or mask.dtype in (torch.bool, torch.float32, inputs[0].dtype)
    return fits and all(one.numel() for one in inputs)


def _choice(call: Any) -> str:
    for kind in _NUMBERS:
        if _can_use(kind, call):
            return kind
    # The finer conditions change with every release, so no program fails by our reading of them.
    if any(_is_meant_for(kind, call) for kind in _NUMBERS):
        return "math"
    raise RuntimeError("No available kernel. Aborting execution.")


def _is_meant_for(kind: str, call: Any) -> bool:
    """Whether a kernel is turned on, and is for inputs of this type."""
    if not getattr(torch.backends.cuda, f"{kind}_sdp_enabled", returning(False))():
        return False
    dtypes = (*_HALVES, torch.float32) if kind == "mem_efficient" else _HALVES
    fits = call.query.is_cuda and call.query.dtype in dtypes
    return kind == "math" or (fits and (kind != "flash" or call.attn_mask is None))


def _can_use(kind: str, call: Any, debug: bool = False) -> bool:
    if kind == "math" or not _is_meant_for(kind, call):
        return _is_meant_for(kind, call)
    inputs = query, key, value = call.query, call.key, call.value
    if any(one.dim() != 4 or one.stride(-1) != 1 for one in inputs):
        return False
    groups = getattr(call, "enable_gqa", False) and (kind != "mem_efficient" or VERSION >= (2, 16))
    heads_fit = query.size(1) == key.size(1) or (groups and query.size(1) % key.size(1) == 0)
    width, mask = query.size(-1), call.attn_mask
    if not heads_fit or key.shape != (query.size(0), *value.shape[1:3], width):
        return False
    if kind == "flash":
        is_square = not call.is_causal or query.is_nested or query.size(2) == key.size(2)
        return bool(is_square and width == value.size(-1) <= (256 if VERSION >= (2, 2) else 128))
    if any(one.size(-1) * one.element_size() % 16 for one in inputs):
        return False
    if VERSION < (2, 1) or (kind == "cudnn" and VERSION < (2, 5)):
        return mask is None and not call.dropout
    return mask is None or (mask.dim() > 1 and mask.stride(-1) == 1)
