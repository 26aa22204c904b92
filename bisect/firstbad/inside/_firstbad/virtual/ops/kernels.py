"""Run a GPU's operator on the CPU. If the CPU refuses, decide whether CUDA would have, too."""

from __future__ import annotations

import re
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_map

from .. import gaps
from ..patching import VERSION, by_name
from . import refusals, rules
from .operator import Operator

_WIDER = {
    torch.float16: torch.float32,
    torch.bfloat16: torch.float32,
    torch.complex32: torch.complex64,
}
_NO_KERNEL = re.compile(r"with arguments from the '\w*CPU' backend")
_NOT_FOR_TYPE = re.compile(r"\"(.+)\" not implemented for '(\w+)'")
_LACKS = re.compile(r"(?i)cpu|mkl|dnn|unsupported|not (yet )?(support|implement)|^sparse_sampled")
_WITH_WIDE_SCALARS = re.compile(r"(_foreach_)?(add|r?sub|clamp|hardtanh|leaky_relu|pow|lerp)")
"""On CUDA these hold a number in float32, so it need not fit the tensor's type."""
_MATMULS = {"mm", "addmm", "bmm", "baddbmm"}
_ALSO_WRITTEN = ("running_mean", "running_var", "noise")
"""The schemas of batch normalization and `rrelu` do not say so."""


def run(about: Operator, args: Any, kwargs: Any) -> Any:
    if about.rule:
        about.rule(args)
    if about.name in _MATMULS and args[0].dtype == torch.float32 and gaps.tf32_is_on():
        gaps.approximate("tf32 matrix products ran in full float32", is_harmless=True)
    if about.stand_in and about.is_cuda_only:
        return about.stand_in(*args, **kwargs)
    if about.name == "gelu_backward" and VERSION < (2, 3):  # or oneDNN returns garbage
        args = (args[0].contiguous(), *args[1:])
    op = about.op
    try:
        result = op(*args, **kwargs)
    except (RuntimeError, IndexError) as error:  # NotImplementedError is one too
        if (result := _otherwise(about, error, args, kwargs)) is NotImplemented:
            raise
    if about.is_foreign:
        gaps.approximate(f"{op._schema.name} ran its CPU kernel")
    return result


def _otherwise(about: Operator, error: Exception, args: Any, kwargs: Any) -> Any:
    """Do what CUDA does where the CPU has raised `error`. NotImplemented: it raises that too."""
    name, said = about.op._schema.name, str(error)
    refusals.reword(about, error, args)
    if about.stand_in and (result := about.stand_in(*args, **kwargs)) is not NotImplemented:
        return result
    if _NO_KERNEL.search(said):
        gaps.refuse(name)
    lacked = _NOT_FOR_TYPE.search(said)
    kinds = {getattr(one, "dtype", None) for one in tree_flatten((args, kwargs))[0]}
    inexact = {kind for kind in kinds if kind and (kind.is_floating_point or kind.is_complex)}
    if lacked:
        is_for_halves = lacked[2] in ("Half", "BFloat16", "ComplexHalf")
    elif said.endswith("without overflow"):
        is_for_halves = bool(_WITH_WIDE_SCALARS.match(about.name) and inexact & _WIDER.keys())
    elif "batch_norm" in name:  # CUDA's weights and statistics may each have a type of their own
        is_for_halves = args[0].dtype in _WIDER
    else:
        is_for_halves = len(inexact) == 1 and inexact <= _WIDER.keys() and bool(_LACKS.search(said))
    try:
        if is_for_halves:
            return _widened(about, args, kwargs)
    except RuntimeError as again:
        if not _NOT_FOR_TYPE.search(str(again)):  # else it is for no floating type at all
            raise
    if lacked and about.namespace == "aten":
        rules.refuse_as_the_cpu(about.name, *lacked.groups())
    if lacked:
        gaps.refuse(f"{name} of {lacked[2]}")
    return NotImplemented


def _widened(about: Operator, args: Any, kwargs: Any) -> Any:
    """Compute in float32 and round the result, which is what CUDA's kernels for halves do."""
    originals: dict[int, Any] = {}
    narrow: list[Any] = []

    def widen(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.dtype in _WIDER:
            narrow.append(value.dtype)
            wide = value.to(_WIDER[value.dtype])
            originals[id(wide)] = value
            return wide
        if isinstance(value, torch.dtype) and value in _WIDER:
            narrow.insert(0, value)
            return _WIDER[value]
        return value

    def round_off(value: Any) -> Any:
        if id(value) in originals or not isinstance(value, torch.Tensor) or not narrow:
            return originals.get(id(value), value)
        real = torch.float16 if narrow[0].is_complex else narrow[0]
        kinds = {torch.float32: real, torch.complex64: torch.complex32}
        return value if id(value) in given else value.to(kinds.get(value.dtype, value.dtype))

    op, (args, kwargs) = about.op, tree_map(widen, (args, kwargs))
    given = {id(one) for one in tree_flatten((args, kwargs))[0]}
    result = op(*args, **kwargs)
    named = by_name(op, args, kwargs)
    for wide in tree_flatten([named.get(name) for name in (*about.written, *_ALSO_WRITTEN)])[0]:
        if (original := originals.get(id(wide))) is not None:
            (original if original.shape == wide.shape else original.resize_(wide.shape)).copy_(wide)
    return tree_map(round_off, result)
