"""The attention functions, with the parameters and the checks of the locked release."""

from __future__ import annotations

import inspect
import re
from types import SimpleNamespace
from typing import Any, Callable, Sequence

import torch

from .. import used
from . import NAME, RELEASE, lacks, require
from .attention import Plan, Span, attend

Given = SimpleNamespace
"""The arguments of a call. Those that the release lacks have their defaults."""

_OPTIONS = "dropout_p softmax_scale causal window_size softcap alibi_slopes deterministic"
_OPTIONS += " return_attn_probs"
_OF_A_CACHE = """
    k v rotary_cos rotary_sin cache_seqlens cache_batch_idx cache_leftpad block_table softmax_scale
    causal window_size softcap rotary_interleaved alibi_slopes num_splits return_softmax_lse
"""
_LENGTHS = "cu_seqlens_q cu_seqlens_k max_seqlen_q max_seqlen_k"
_DEFAULTS = {
    "dropout_p": 0.0, "causal": False, "window_size": (-1, -1), "softcap": 0.0, "num_splits": 0,
    "deterministic": False, "return_attn_probs": False, "return_softmax_lse": False,
    "rotary_interleaved": True,
}  # fmt: skip
_SINCE = {
    "window_size": (2, 3), "alibi_slopes": (2, 4), "deterministic": (2, 4, 1), "softcap": (2, 6),
    "block_table": (2, 5), "cache_leftpad": (2, 6, 2), "return_softmax_lse": (2, 6),
}  # fmt: skip
_FEWEST_ROWS = 64
"""A kernel takes at least so many queries at once, whatever it is told of the longest sequence."""
_HAS_OPERATORS = RELEASE >= (2, 7) and not re.match(r"1\.|2\.[0-3]\.", torch.__version__)


def _dense(a: Given) -> Any:
    _check(a.q, a.k, a.v, a, "_flash_attn_forward")
    for name, tensor in (("k", a.k), ("v", a.v)):
        shape = (a.q.shape[0], *a.k.shape[1:3], a.q.shape[3])
        _check_shape(name, tensor, shape, "batch_size, seqlen_k, num_heads_k, head_size")
    require(a.q.shape[0], "batch size must be positive")
    span = Span(range(a.q.shape[1]), range(a.k.shape[1]), _slopes(a, a.q.shape[0]))
    return _answer(a, *attend(a.q, a.k, a.v, _plan(a, [span])))


def _ragged(a: Given) -> Any:
    _check(a.q, a.k, a.v, a, "_flash_attn_varlen_forward")
    if a.block_table is not None:
        lacks("paged cache for sequences of several lengths")
    count = a.cu_seqlens_q.numel() - 1
    for name in ("cu_seqlens_q", "cu_seqlens_k"):
        _check_lengths(name, getattr(a, name), count + 1, "batch_size + 1")
    require(count > 0, "batch size must be positive")
    _check_shape("q", a.q, a.q.shape[:3], "total_q, num_heads, head_size")
    for name, tensor in (("k", a.k), ("v", a.v)):
        shape = (*a.k.shape[:2], a.q.shape[2])
        _check_shape(name, tensor, shape, "total_k, num_heads_k, head_size")
    queries = _sequences(a.cu_seqlens_q, len(a.q), a.max_seqlen_q)
    keys = _sequences(a.cu_seqlens_k, len(a.k), a.max_seqlen_k)
    slopes = _slopes(a, count)
    spans = [*map(Span, queries, keys, [None] * count if slopes is None else slopes)]
    out, sums = attend(a.q[None], a.k[None], a.v[None], _plan(a, spans))
    if a.return_attn_probs and RELEASE < (2, 7):
        lacks("padded softmax_lse")
    return _answer(a, out[0], sums[0])


def _with_a_cache(a: Given) -> Any:
    _check(a.q, a.k_cache, a.v_cache, a, "")
    if a.rotary_cos is not None or a.cache_leftpad is not None:
        lacks("rotation or left padding of a cache")
    count, lengths = len(a.q), a.cache_seqlens
    if a.k is not None:
        require(a.v is not None, "If key is supplied, value must also be passed in")
        require(lengths is not None, "If key is supplied, seqlens_k must also be passed in")
        require(a.k.dtype == a.q.dtype, "Key must have the same dtype as query")
        require(a.v.dtype == a.q.dtype, "Value must have the same dtype as query")
    if isinstance(lengths, torch.Tensor):
        _check_lengths("seqlens_k", lengths.contiguous(), count, "batch_size")
    slopes, page, outs = _slopes(a, count), a.k_cache.shape[1], []
    with torch.no_grad():  # it has no backward pass
        for row, pages in enumerate(_pages(a)):
            old = lengths[row] if isinstance(lengths, torch.Tensor) else lengths
            old = len(pages) * page if old is None else int(old)
            total = old + (0 if a.k is None else a.k.shape[1])
            if total > len(pages) * page:
                lacks("write past the end of a cache")
            tokens = torch.arange(total, device=pages.device)
            places = pages[tokens // page], tokens % page
            if a.k is not None:
                new = tuple(one[old:] for one in places)
                a.k_cache[new], a.v_cache[new] = a.k[row], a.v[row]
            span = Span(range(a.q.shape[1]), range(total), None if slopes is None else slopes[row])
            seen = a.k_cache[places][None], a.v_cache[places][None]
            outs.append(attend(a.q[row : row + 1], *seen, _plan(a, [span])))
        out, sums = map(torch.cat, zip(*outs))
    return (out, sums) if a.return_softmax_lse else out


def _pages(a: Given) -> Any:
    """List, for each sequence, the rows of the cache that hold it."""
    if a.block_table is not None:
        require(a.cache_batch_idx is None, "Paged KVcache does not support cache_batch_idx")
        require(a.block_table.dtype == torch.int32, "block_table must have dtype torch.int32")
        require(a.k_cache.shape[1] % 256 == 0, "Paged KV cache block size must be divisible by 256")
        return a.block_table.long()
    if a.cache_batch_idx is None:
        return torch.arange(len(a.q), device=a.q.device)[:, None]
    require(a.cache_batch_idx.dtype == torch.int32, "cache_batch_idx must have dtype int32")
    return a.cache_batch_idx.long()[:, None]


def _check(q: Any, k: Any, v: Any, a: Given, operator: str) -> None:
    if _HAS_OPERATORS and operator and not any(one.is_cuda for one in (q, k, v)):
        raise NotImplementedError(
            f"Could not run 'flash_attn::{operator}' with arguments from the 'CPU' backend. This "
            "could be because the operator doesn't exist for this backend."
        )
    is_half = q.dtype in (torch.float16, torch.bfloat16)
    require(is_half, "FlashAttention only support fp16 and bf16 data type")
    require(k.dtype == q.dtype, "query and key must have the same dtype")
    require(v.dtype == q.dtype, "query and value must have the same dtype")
    for name, tensor in zip("qkv", (q, k, v)):
        require(tensor.is_cuda, f"{name} must be on CUDA")
    require(q.shape[-1] <= 256, "FlashAttention forward only supports head dimension at most 256")
    is_shared = q.shape[-2] % k.shape[-2] == 0
    require(is_shared, "Number of heads in key/value must divide number of heads in query")
    require(not (a.softcap > 0 and a.dropout_p), "Softcapping does not support dropout for now")
    if len({q.device, k.device, v.device}) > 1:
        lacks("read of another GPU's memory")


def _check_shape(name: str, tensor: Any, shape: Sequence[int], words: str) -> None:
    require(tuple(tensor.shape) == tuple(shape), f"{name} must have shape ({words})")


def _check_lengths(name: str, tensor: Any, count: int, words: str) -> None:
    require(tensor.dtype == torch.int32, f"{name} must have dtype int32")
    require(tensor.is_cuda, f"{name} must be on CUDA")
    require(tensor.is_contiguous(), f"{name} must be contiguous")
    _check_shape(name, tensor, (count,), words)


def _sequences(cumulative: Any, total: int, longest: Any) -> list[range]:
    """The kernels check none of this: they leave rows unwritten, or read what is not theirs."""
    ends = cumulative.tolist()
    found = [*map(range, ends, ends[1:])]
    covered = -(-int(longest) // _FEWEST_ROWS) * _FEWEST_ROWS
    if ends != sorted(ends) or ends[0] < 0 or ends[-1] > total or max(map(len, found)) > covered:
        lacks("result for lengths that do not fit the tensors")
    return found


def _slopes(a: Given, count: int) -> Any:
    if (slopes := a.alibi_slopes) is None:
        return None
    require(slopes.dtype == torch.float32, "ALiBi slopes must have dtype fp32")
    require(slopes.is_cuda, "alibi_slopes must be on CUDA")
    return slopes.expand(count, a.q.shape[-2])


def _plan(a: Given, spans: Sequence[Span]) -> Plan:
    scale = a.q.shape[-1] ** -0.5 if a.softmax_scale is None else float(a.softmax_scale)
    left, right = a.window_size[0], 0 if a.causal else a.window_size[1]
    return Plan(spans, scale, left, right, a.softcap, a.dropout_p, RELEASE < (2, 1))


def _answer(a: Given, out: Any, sums: Any) -> Any:
    if a.return_attn_probs and a.dropout_p:
        lacks("record of its dropout")
    return (out, sums, out.new_empty(0)) if a.return_attn_probs else out


def _unpack(a: Given) -> Given:
    if hasattr(a, "qkv"):
        a.q, a.k, a.v = (a.qkv.select(-3, at) for at in range(3))
    if hasattr(a, "kv"):
        a.k, a.v = (a.kv.select(-3, at) for at in range(2))
    if hasattr(a, "cu_seqlens"):
        a.cu_seqlens_q = a.cu_seqlens_k = a.cu_seqlens
        a.max_seqlen_q = a.max_seqlen_k = a.max_seqlen
    return a


def _function(name: str, run: Callable[[Given], Any], required: str, optional: str) -> Any:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(one, kind) for one in required.split()]
    for one in (one for one in optional.split() if _SINCE.get(one, ()) <= RELEASE):
        parameters.append(inspect.Parameter(one, kind, default=_DEFAULTS.get(one)))
    signature = inspect.Signature(parameters)
    defaults = {**dict.fromkeys(f"{_OPTIONS} {_OF_A_CACHE}".split()), **_DEFAULTS}

    def function(*args: Any, **kwargs: Any) -> Any:
        used(NAME)
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            error.args = (f"{name}() {error}",)
            raise
        return run(_unpack(Given(**{**defaults, **given})))

    function.__name__ = function.__qualname__ = name
    function.__module__ = "flash_attn.flash_attn_interface"
    vars(function)["__signature__"] = signature
    return function


_FUNCTIONS = [
    ("func", (2,), _dense, "q k v", _OPTIONS),
    ("kvpacked_func", (2,), _dense, "q kv", _OPTIONS),
    ("qkvpacked_func", (2,), _dense, "qkv", _OPTIONS),
    ("varlen_func", (2,), _ragged, f"q k v {_LENGTHS}", f"{_OPTIONS} block_table"),
    ("varlen_kvpacked_func", (2,), _ragged, f"q kv {_LENGTHS}", _OPTIONS),
    ("varlen_qkvpacked_func", (2,), _ragged, "qkv cu_seqlens max_seqlen", _OPTIONS),
    ("with_kvcache", (2, 2), _with_a_cache, "q k_cache v_cache", _OF_A_CACHE),
]
EXPORTS = {
    f"flash_attn_{name}": _function(f"flash_attn_{name}", run, required, optional)
    for name, since, run, required, optional in _FUNCTIONS
    if since <= RELEASE
}
