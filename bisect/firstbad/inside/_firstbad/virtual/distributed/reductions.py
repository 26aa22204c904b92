"""NCCL's reductions: which it refuses, and how the others combine the ranks' rows."""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

import torch
import torch.distributed as dist

from .. import gaps
from .rules import of_kind
from .transport import buffer, packed

_FOLDS = {
    "SUM": torch.add, "AVG": torch.add, "PREMUL_SUM": torch.add, "PRODUCT": torch.mul,
    "MIN": torch.minimum, "MAX": torch.maximum,
}  # fmt: skip
_BITWISE = ("BAND", "BOR", "BXOR")
_KINDS = dist.ReduceOp.RedOpType.__members__


def reducer(op: Any, dtype: Any) -> Callable[[Sequence[Any]], Any]:
    """Return what reduces rows in the ranks' order. NCCL also averages, integers too."""
    name = next((name for name, kind in _KINDS.items() if op == kind), "")
    if name in _BITWISE:
        raise of_kind(ValueError)(f"Cannot use ReduceOp.{name} with NCCL")
    if name == "AVG" and dtype == torch.bool:
        raise of_kind(TypeError)("Cannot use ReduceOp.AVG with boolean inputs")
    if name not in _FOLDS:
        gaps.refuse(f"ReduceOp.{name}")
    return functools.partial(_reduced, name, dtype)


def contribution(op: Any, tensor: Any) -> Any:
    """Return the row that a rank puts into a reduction. Each may have a factor of its own."""
    if op == _KINDS["PREMUL_SUM"]:
        tensor = (tensor * op.__getstate__()[1]).to(tensor.dtype)
    return packed(tensor)


def _reduced(name: str, dtype: Any, rows: Sequence[Any]) -> Any:
    if not len(rows[0]):
        return buffer(0)
    parts = [row.view(dtype) for row in rows]
    wide = torch.float32 if dtype.is_floating_point and parts[0].element_size() < 4 else dtype
    total = functools.reduce(_FOLDS[name], (part.to(wide) for part in parts))
    if name == "AVG":
        rounding = None if dtype.is_floating_point or dtype.is_complex else "trunc"
        total = total.div(len(rows), rounding_mode=rounding)
    return total.to(dtype).view(torch.uint8)
