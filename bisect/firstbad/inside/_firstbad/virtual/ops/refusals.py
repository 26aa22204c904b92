"""Mistakes that both kinds of kernel refuse, or die of, in CUDA's words."""

from __future__ import annotations

import re
from typing import Any

import torch
from torch.utils._pytree import tree_flatten

from ..devices import cuda_error
from ..labels import device_at, storage_of, where_is
from . import rules
from .operator import Operator

_OUT_OF_RANGE = re.compile(
    r"index out of range in self|(index|Target) -?\d+ (is )?out of (bounds|range)|INDICES element"
    r"|probability tensor contains|all elements of (input|target) should be between 0 and 1"
)
# A GPU's kernel cannot raise, so these assert. Any other, such as `select`, checks on the host.
_ASSERTING = re.compile(
    r"_?(unsafe_)?index|embedding|gather|scatter|take|put|nll_loss|multinomial|binary_cross_entropy"
)
_OF_A_CONVOLUTIONS_TYPES = re.compile(r"Input type \(.+\) and weight type|expected scalar")
_BFLOAT16 = ("torch.cuda.BFloat16Tensor", "CUDABFloat16Type")
_OF_A_TARGET = re.compile(r"expected (scalar type Long but found|target dtype.*got) (\w+)")
_OF_META = re.compile(r"\bdevices?\b.*\bmeta\b")
_READS_NO_DATA = re.compile(r"new_|\w+_like$|set_|resize_|is_|_has_|record_stream|_assert_tensor")
_UNALLOCATED = (
    "The tensor has a non-zero number of elements, but its data is not allocated yet.\n"
    "If you're using Caffe2, it uses a lazy allocation, so you will need to call mutable_data() "
    "or raw_mutable_data() to actually allocate memory."
)


def reword(about: Operator, error: Exception, args: Any) -> None:
    """Raise CUDA's error for the CPU's, if they differ. The CPU's stays behind it, for `expect`."""
    said = str(error)
    if _ASSERTING.match(about.name) and _OUT_OF_RANGE.search(said):
        raise cuda_error("device-side assert triggered") from None
    if about.name == "mm" and said.startswith("expected m1 and m2 to have the same dtype"):
        raise RuntimeError(said.replace("m1 and m2", "mat1 and mat2")) from None
    if about.name == "convolution" and _OF_A_CONVOLUTIONS_TYPES.match(said):
        x, weight = (one.type().replace(*_BFLOAT16) for one in args[:2])
        said = f"Input type ({x}) and weight type ({weight}) should be the same"
        if x != weight:
            raise RuntimeError(said) from None
    if about.name == "nll_loss_forward" and (found := _OF_A_TARGET.match(said)):
        rules.refuse("nll_loss_forward_reduce_cuda_kernel_2d_index", found[2])
    if "batch_norm" in about.name and "mixed dtype" in said and args[1] is not None:
        x, weight = (one.type() for one in args[:2])
        if args[0].dtype == torch.float32 and "BFloat16" in weight:  # which cuDNN does not take
            raise RuntimeError("Expected weight to have type Float but got BFloat16") from None
        if x != weight and args[0].element_size() > 2:
            raise RuntimeError(
                "Expected tensor for argument #1 'input' to have the same type as tensor for "
                f"argument #2 'weight'; but type {x} does not equal {weight} "
                "(while checking arguments for cudnn_batch_norm)"
            ) from None
    if _OF_META.search(said) and re.search(r"\bcpu\b", said):  # a weight that was never loaded
        tensors = (one for one in tree_flatten(args)[0] if isinstance(one, torch.Tensor))
        gpu = device_at(max(map(where_is, tensors)))
        raise RuntimeError(re.sub(r"\bcpu\b", str(gpu), said)) from None


def check_allocated(about: Operator, args: Any, kwargs: Any) -> None:
    """Refuse a tensor whose storage was freed, as FSDP does with weights that it has gathered."""
    is_view = any(result.alias_info for result in about.op._schema.returns) and not about.written
    if is_view or about.namespace != "aten" or _READS_NO_DATA.match(about.name):
        return
    for one in tree_flatten((args, kwargs))[0]:
        is_dense = isinstance(one, torch.Tensor) and one.layout == torch.strided and one.numel()
        if is_dense and where_is(one) >= 0 and not storage_of(one).nbytes():
            raise RuntimeError(_UNALLOCATED)
