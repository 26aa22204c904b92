"""CUDA's autocast. `torch.autocast` itself is untouched; its kernels are ours.

torch's own cast only what is really on a GPU. The lists are those of its documentation.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from typing import Any, Callable

import torch
from torch.utils._pytree import tree_flatten, tree_map

from ...hooks import after_import, wrap
from .. import gaps
from ..labels import where_is
from ..patching import VERSION, has_kernel, holding

_LOWER = """
    _convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d
    convolution prelu addmm addmv addr matmul einsum mm mv linear addbmm baddbmm bmm chain_matmul
    linalg_multi_dot linalg_vecdot lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell
    scaled_dot_product_attention
"""
_FLOAT32 = """
    acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus
    layer_norm native_layer_norm rms_norm group_norm frobenius_norm nuclear_norm cosine_similarity
    poisson_nll_loss cosine_embedding_loss nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss
    smooth_l1_loss huber_loss mse_loss margin_ranking_loss multilabel_margin_loss soft_margin_loss
    triplet_margin_loss multi_margin_loss binary_cross_entropy_with_logits dist pdist cdist renorm
    logsumexp upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d
    upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d prod softmax log_softmax cumprod
    cumsum linalg_vector_norm linalg_matrix_norm sum norm _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d _upsample_bilinear2d_aa
    _upsample_bicubic2d_aa
"""
_WIDEST = (
    "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"
)

_RECURRENT = "lstm gru rnn_tanh rnn_relu"
"""On a GPU these end in one operator of cuDNN, which autocast knows."""
_OF_TORCHVISION = "nms roi_align roi_pool ps_roi_align ps_roi_pool deform_conv2d"

_KEY, _PARTS = "AutocastCUDA", "CompositeImplicitAutograd"
_key = getattr(torch._C.DispatchKey, _KEY)
_ONLY_THAT = torch._C.DispatchKeySet(_key)
_Exclude = getattr(torch._C, "_ExcludeDispatchKeyGuard", None) or torch._C.ExcludeDispatchKeyGuard


def patch() -> None:
    wrap(torch, "set_autocast_enabled", _set_enabled)
    after_import("torchvision", _register_torchvisions)


def _set_enabled(real: Any, *args: Any) -> None:
    """A real GPU tensor carries the key that leads to the kernels. Here the thread does."""
    real(*args)
    if len(args) == 1 or args[0] == "cuda":
        if args[-1]:
            _register()
        torch._C._dispatch_tls_set_dispatch_key_included(_key, args[-1])
    elif args == ("cpu", True) and torch.cuda.is_initialized():
        gaps.approximate("the CPU's autocast also cast what was on a GPU")


@functools.lru_cache(maxsize=None)
def _register() -> Any:
    library = torch.library.Library("aten", "IMPL")
    policies = {_LOWER: _lower, _FLOAT32: lambda _: torch.float32, _WIDEST: _widest}
    policies.update({_RECURRENT: _lower, "binary_cross_entropy": _unsafe})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of each kernel that is replaced
        for names, policy in policies.items():
            for packet in filter(None, (getattr(torch.ops.aten, n, None) for n in names.split())):
                for op in (getattr(packet, overload) for overload in packet.overloads()):
                    # The lists have grown with torch.
                    if has_kernel(op, _KEY) or (names is _RECURRENT and has_kernel(op, _PARTS)):
                        library.impl(op, _kernel(op, policy), _KEY)
    return library


@functools.lru_cache(maxsize=None)
def _register_torchvisions(module: Any) -> Any:
    library = torch.library.Library("torchvision", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in _OF_TORCHVISION.split():
            # One that a release lacks, or casts for in Python, needs nothing.
            with contextlib.suppress(AttributeError, RuntimeError):
                op = getattr(torch.ops.torchvision, name).default
                library.impl(op, _in_float32(op), _KEY)
    return library


def _in_float32(op: Any) -> Any:
    """Its results go back to the type of its input."""
    widened = _kernel(op, lambda _: torch.float32)

    def kernel(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = widened(x, *args, **kwargs)
        return tree_map(lambda one: one.to(x.dtype) if _is_eligible(one) else one, result)

    return kernel


def _kernel(op: Any, policy: Callable[[Any], Any]) -> Any:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        with holding(_Exclude(_ONLY_THAT)):
            if any(isinstance(one, torch.dtype) for one in (*args, *kwargs.values())):
                return op(*args, **kwargs)  # as in `x.norm(dtype=torch.half)`
            dtype = policy(args)
            cast = tree_map(lambda one: one.to(dtype) if _is_eligible(one) else one, (args, kwargs))
            return op(*cast[0], **cast[1])

    return kernel


def _is_eligible(value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or not value.is_floating_point():
        return False
    return value.dtype != torch.float64 and where_is(value) >= 0


def _lower(args: Any) -> Any:
    return torch.get_autocast_dtype("cuda") if VERSION >= (2, 4) else torch.get_autocast_gpu_dtype()


def _unsafe(args: Any) -> None:
    if args[0].is_cuda:
        raise RuntimeError(
            "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast."
        )


def _widest(args: Any) -> Any:
    kinds = {one.dtype for one in tree_flatten(args)[0] if _is_eligible(one)}
    return torch.float32 if torch.float32 in kinds else _lower(args)
