"""What CUDA's kernels refuse, mostly types, although the CPU's take it or could be made to.

The rows follow the lists in each release's `op_db`, to which `nox -s conformance` holds them.
"""

from __future__ import annotations

import functools
import re
from typing import Any, Callable

import torch

from .. import gaps
from ..patching import VERSION

_NEWEST = (2, 16)
"""What a later release refuses is not known, so there a refusal is a gap."""
_STILL = (99, 0)
_NAMES = {
    torch.float16: "Half", torch.bfloat16: "BFloat16", torch.float32: "Float",
    torch.float64: "Double", torch.int64: "Long", torch.int32: "Int", torch.int16: "Short",
    torch.int8: "Char", torch.uint8: "Byte", torch.bool: "Bool",
    torch.complex64: "ComplexFloat", torch.complex128: "ComplexDouble",
}  # fmt: skip
_INTEGERS, _HALVES, _COMPLEX = (
    "Long Int Short Char Byte",
    "Half BFloat16",
    "ComplexFloat ComplexDouble",
)
_LINEAR_ALGEBRA = (
    r"_?linalg_(det|slogdet|svd|eig\w*|qr|inv_ex|solve\w*|lu\w*|ldl\w*|cholesky_ex|lstsq|polar"
    r"|householder_product|matrix_sqrth)|_?cholesky\w*|geqrf|ormqr|triangular_solve|lu_unpack"
)
_SPECIAL = r"special_(\w*(bessel|polynomial)\w*|airy_ai|erfcx|log_ndtr|ndtri|zeta)|igammac?"
_CPU_ONLY = r"_?histogram\w*|_upsample_inter_area2d"

# Operators; the types that they refuse; the first release that takes those; the kernel's name.
_REFUSED = [
    ("mm|addmm|addbmm", _INTEGERS, _STILL, "addmm_cuda"),
    ("bmm|baddbmm", _INTEGERS, _STILL, "baddbmm_cuda"),
    ("mv|addmv", _INTEGERS, _STILL, "addmv_impl_cuda"),
    ("dot|vdot", _INTEGERS, _STILL, "{}"),
    ("_trilinear", _INTEGERS, _STILL, "baddbmm_cuda"),
    ("convolution", _INTEGERS, _STILL, "slow_conv2d_cuda"),
    ("avg_pool[23]d", _INTEGERS, _STILL, "{}_out_cuda_frame"),
    ("max_pool[23]d_with_indices", _INTEGERS, _STILL, "{}_out_cuda_frame"),
    (r"_?upsample_bi(linear|cubic)2d\w*", "Byte", _STILL, "{}_out_frame"),
    ("native_dropout_backward", f"{_INTEGERS} Bool", _STILL, "masked_scale"),
    ("_amp_foreach_non_finite_check_and_unscale", "BFloat16", _STILL, "{}_cuda"),
    (f"{_LINEAR_ALGEBRA}|{_SPECIAL}", _HALVES, _STILL, "{}_cuda"),
    ("histc|_cdist_forward|_pdist_forward|_ctc_loss", _HALVES, _STILL, "{}_cuda"),
    ("polar", "BFloat16", _STILL, "{}_cuda"),
    ("polar", "Half", (2, 14), "{}_cuda"),
    ("angle", _HALVES, (2, 14), "{}_cuda"),
    ("sparse_sampled_addmm", _HALVES, (2, 11), "{}_cuda"),
    ("logaddexp", _COMPLEX, (2, 10), "{}_cuda"),
    ("histc", "Byte", (2, 6), "{}"),
    ("sort", "Bool", (2, 6), "{}"),
    ("nextafter", "Half", (2, 6), "{}_cuda"),
    ("special_i1e?", _HALVES, (2, 6), "{}_cuda"),
    (r"isin|_?unique\w*", "BFloat16", (2, 6), "unique"),
    ("frexp|max_unpool[23]d", "BFloat16", (2, 5), "{}_cuda"),
    ("_sparse_mm_reduce_impl", "Half", (2, 5), "spmm_reduce_kernel"),
    ("logaddexp2", "Half", (2, 3), "{}_cuda"),
    ("(di|l|poly|mvl)gamma|kthvalue|(nan)?median|smooth_l1_loss", "BFloat16", (2, 3), "{}_cuda"),
    ("multinomial|fractional_max_pool[23]d", "BFloat16", (2, 3), "{}_kernel_cuda"),
    ("linalg_cross|erfinv|grid_sampler_[23]d|replication_pad[123]d", "BFloat16", (2, 2), "{}_cuda"),
    ("triu|tril", "BFloat16", (2, 1), "triu_tril_cuda_template"),
    (r"upsample_\w+", "BFloat16", (2, 1), "{}_out_frame"),
    ("bucketize|searchsorted", "BFloat16", (2, 1), "searchsorted_out_cuda"),
]
# CUDA's names for kernels that refuse the same types on both sides.
_KERNELS = {
    "_softmax": "host_softmax",
    "_log_softmax": "host_softmax",
    "native_layer_norm": "LayerNormKernelImpl",
}

Rule = Callable[[Any], None]


def rule_for(name: str) -> Rule | None:
    """Make the check of an operator's arguments, if it needs one."""
    name = name.rstrip("_")
    if name in _OWN_RULES:
        return _OWN_RULES[name]
    if re.fullmatch(_CPU_ONLY, name):
        return functools.partial(_not_on_cuda, name)
    refused = {
        dtype: kernel.format(name)
        for pattern, types, since, kernel in _REFUSED
        if since > VERSION and re.fullmatch(pattern, name)
        for dtype in _NAMES
        if _NAMES[dtype] in types.split()
    }
    return functools.partial(_check, refused) if refused else None


def _check(refused: dict[Any, str], args: Any) -> None:
    is_listwise = isinstance(args[0], list)
    inputs = args[0] if is_listwise else [one for one in args if isinstance(one, torch.Tensor)]
    first = next((one for one in inputs if one.dtype in refused), None)
    if first is None or not (is_listwise or first is inputs[0]):
        return
    # Beside another floating type it may be promoted, and an empty tensor reaches no kernel.
    others = (one for one in inputs if one.dtype not in refused and one.is_floating_point())
    if is_listwise or (all(one.numel() for one in inputs) and next(others, None) is None):
        refuse(refused[first.dtype], _NAMES[first.dtype])


def _sums_alone(args: Any) -> None:
    if args[0].dtype == torch.bool and args[4] not in ("sum", "mean") and args[2].numel():
        refuse("cuda_scatter_gather_base_kernel_func", "Bool")


def _powers_of_two(args: Any) -> None:
    sizes = [args[0].size(dim) for dim in args[1]]
    if args[0].dtype == torch.float16 and any(size & (size - 1) for size in sizes):
        raise RuntimeError(
            "cuFFT only supports dimensions whose sizes are powers of two when computing in half "
            f"precision, but got a signal size of{sizes}"
        )
    if args[0].dtype == torch.bfloat16 and VERSION < (2, 14):
        raise RuntimeError("cuFFT doesn't support tensor of type: BFloat16")


def _lengths_on_the_host(args: Any) -> None:
    if args[1].is_cuda:
        kind = f"{args[1].dim()}D {args[1].device} {_NAMES.get(args[1].dtype)} tensor"
        raise RuntimeError(f"'lengths' argument should be a 1D CPU int64 tensor, but got {kind}")


def _not_on_cuda(name: str, args: Any) -> None:
    if VERSION > _NEWEST:
        gaps.refuse(f"aten::{name}")
    raise NotImplementedError(
        f"Could not run 'aten::{name}' with arguments from the 'CUDA' backend."
    )


def _one_type(args: Any) -> None:
    """The CPU's norms take float32 weights with halves."""
    x, *weights = (one for one in args if isinstance(one, torch.Tensor))
    for weight in weights if x.numel() else ():
        if weight.dtype != x.dtype and {weight.dtype, x.dtype} <= _NAMES.keys():
            found = f"{_NAMES[x.dtype]} but found {_NAMES[weight.dtype]}"
            raise RuntimeError(f"expected scalar type {found}")


def _states_like_their_weights(args: Any) -> None:
    """The CPU checks nothing. A release that takes no bfloat16 states has refused them by now."""
    for param, grad, *states in zip(*args[:4]):
        kinds = (param.dtype, torch.bfloat16 if param.dtype == torch.float32 else None)
        if grad.dtype != param.dtype or any(one.dtype not in kinds for one in states):
            raise RuntimeError(
                "params, grads, exp_avgs, and exp_avg_sqs must have same dtype, device, and layout"
            )


def refuse_as_the_cpu(name: str, kernel: str, kind: str) -> None:
    """Of the plain types, CUDA lacks what the CPU lacks, unless `missing/` has a kernel."""
    if kind not in _NAMES.values():
        gaps.refuse(f"aten::{name} of {kind}")
    refuse(_KERNELS.get(name, kernel.replace("cpu", "cuda")), kind)


def refuse(kernel: str, kind: str) -> None:
    if VERSION > _NEWEST:
        gaps.refuse(f"{kernel} of {kind}")
    error = NotImplementedError if VERSION >= (2, 8) else RuntimeError
    raise error(f"\"{kernel}\" not implemented for '{kind}'") from None


_OWN_RULES: dict[str, Rule] = {
    "scatter_reduce": _sums_alone,
    "_pack_padded_sequence": _lengths_on_the_host,
    "_fft_r2c": _powers_of_two,
    "_fused_adam": _states_like_their_weights,
    "_fused_adamw": _states_like_their_weights,
    "native_layer_norm": _one_type,
    "native_group_norm": _one_type,
}
