"""The fused attention kernels. Their scores live on the host, where no GPU's memory counts them.

Their arguments and results differ from one kernel and release to the next, so both go by name.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from ... import gaps, labels
from ...api import generators
from ...patching import VERSION, by_name, returning

_aten = torch.ops.aten
_ON_CPU = "_scaled_dot_product_flash_attention_for_cpu"
_SYNONYMS = {
    "attn_bias": "bias", "causal": "is_causal", "grad_out_": "grad_out",
    "cu_seqlens_q": "cum_seq_q", "cu_seqlens_k": "cum_seq_k", "rng_state": "philox_seed",
}  # fmt: skip
_NOT_MODELLED = (
    "return_debug_mask", "seqused_k", "seqlen_k", "alibi_slopes", "block_table",
    "causal_diagonal", "grad_logsumexp",
)  # fmt: skip
_HALVES = (torch.float16, torch.bfloat16)
_FROM_BOTTOM_RIGHT = 2
_LSE_ALIGNMENT = 32


class _Call:
    """One call's inputs, as (batch, head, position, feature) and in float32."""

    def __init__(self, op: Any, args: Any, kwargs: Any) -> None:
        self.name = op._schema.name
        given = {_SYNONYMS.get(name, name): one for name, one in by_name(op, args, kwargs).items()}
        for name in _NOT_MODELLED:
            if given.get(name) is not None and given[name] is not False:
                gaps.refuse(f"{self.name} with {name}")
        if given["query"].dtype not in (*_HALVES, *[torch.float32] * ("efficient" in self.name)):
            said = "FlashAttention only support fp16 and bf16 data type"
            raise RuntimeError(
                said if "flash" in self.name else "cutlassF: no kernel found to launch!"
            )
        self.given, self.bias = given, given.get("bias")
        self.heads_first = "_scaled_dot_product" in self.name
        self.is_packed = not self.heads_first and given.get("cum_seq_q") is not None
        self.query, self.key, self.value = map(self.taken, ("query", "key", "value"))
        self.group = self.query.size(1) // self.key.size(1)
        if self.group > 1:
            self.key = self.key.repeat_interleave(self.group, 1)
            self.value = self.value.repeat_interleave(self.group, 1)
        scale = given.get("scale")
        self.scale = self.query.size(-1) ** -0.5 if scale is None else scale
        self.dropout = given.get("dropout_p", 0.0)
        self.is_causal = bool(given.get("is_causal") or given.get("custom_mask_type"))
        self.hidden = self._hidden()
        self.bias = None if self.bias is None else self.bias.float()

    def taken(self, name: str) -> Any:
        tensor = self.given[name].float()
        tensor = tensor if tensor.dim() == 4 else tensor[None]
        return tensor if self.heads_first else tensor.transpose(1, 2)

    def returned(self, tensor: Any, like: str) -> Any:
        """Lay a result out as CUDA does, since that decides which views of it can be taken."""
        model = self.given[like]
        tensor = tensor if self.heads_first else tensor.transpose(1, 2)
        tensor = tensor if model.dim() == 4 else tensor[0]
        if "efficient" not in self.name and tensor.shape == model.shape:
            return torch.empty_like(model).copy_(tensor)
        order = (1, 2) if self.heads_first else (0, 0)
        return tensor.to(model.dtype).transpose(*order).contiguous().transpose(*order)

    @property
    def suits_the_cpus_kernel(self) -> bool:
        """That kernel is several times as fast as the formulas here."""
        is_plain = not self.dropout and self.hidden is None
        is_even = self.query.size(-1) == self.value.size(-1) and self.query.stride(-1) == 1
        has_masks = VERSION >= (2, 5) or self.bias is None  # before, a masked row made NaNs
        return is_plain and is_even and has_masks and hasattr(_aten, _ON_CPU)

    def scores(self) -> Any:
        scores = self.query @ self.key.mT * self.scale
        scores = scores if self.bias is None else scores + self.bias
        hidden = self.hidden
        if hidden is None and self.is_causal:
            hidden = scores.new_ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        return scores if hidden is None else scores.masked_fill(hidden, -math.inf)

    def kept(self, like: Any, seed: int) -> Any:
        """Draw dropout's factors, which the backward pass draws again."""
        if not self.dropout:
            return 1.0
        noise = torch.empty_like(like).uniform_(generator=torch.Generator().manual_seed(seed))
        return (noise >= self.dropout) / (1 - self.dropout)

    def _hidden(self) -> Any:
        """Say which keys each query cannot see, unless `is_causal` alone says that."""
        given, rows, columns = self.given, self.query.size(2), self.key.size(2)
        to_the_end = given.get("custom_mask_type") == _FROM_BOTTOM_RIGHT
        to_the_end |= "flash" in self.name and VERSION >= (2, 2)
        left, right = given.get("window_size_left"), given.get("window_size_right")
        left = given["window_size"] - 1 if given.get("window_size") else left
        left, right = (math.inf if one is None or one < 0 else one for one in (left, right))
        is_shifted = self.is_causal and to_the_end and rows != columns
        if not (self.is_packed or is_shifted) and left == right == math.inf:
            return None
        row_in, row, row_end = _positions(given["cum_seq_q"] if self.is_packed else None, rows)
        key_in, key, key_end = _positions(given["cum_seq_k"] if self.is_packed else None, columns)
        ahead = key - key_end * to_the_end - (row - row_end * to_the_end)[:, None]
        too_far = (ahead > (0 if self.is_causal else right)) | (-ahead > left)
        return too_far | (key_in != row_in[:, None])


def _positions(bounds: Any, count: int) -> Any:
    """For each token: its sequence, its place in that, and that sequence's length."""
    bounds = torch.tensor([0, count] if bounds is None else bounds.tolist(), device="cpu")
    at = torch.arange(count, device="cpu")
    sequence = torch.bucketize(at, bounds[1:-1], right=True)
    return sequence, at - bounds[sequence], bounds.diff()[sequence]


def _weights(scores: Any, lse: Any) -> Any:
    """A query that sees no key attends to nothing."""
    return (scores - lse.masked_fill(lse == -math.inf, 0)[..., None]).exp()


def _forward(name: str, /, *args: Any, **kwargs: Any) -> Any:
    op = getattr(_aten, name).default
    call, seed = _Call(op, args, kwargs), 0
    if call.suits_the_cpus_kernel:
        inputs = call.query, call.key, call.value, 0.0, call.is_causal
        out, lse = getattr(_aten, _ON_CPU)(*inputs, attn_mask=call.bias, scale=call.scale)
    else:
        scores = call.scores()
        lse = scores.logsumexp(-1)
        seed = generators.next_seed(labels.where_is(args[0])) if call.dropout else 0
        out = (_weights(scores, lse) * call.kept(scores, seed)) @ call.value
    if "efficient" in name:
        lse = torch.nn.functional.pad(lse, (0, -lse.size(-1) % _LSE_ALIGNMENT))
    lse = lse[0] if args[0].dim() == 3 else lse[..., None] if "cudnn" in name else lse

    def other(result: Any) -> Any:
        is_seed = result.name in ("philox_seed", "rng_state")
        if str(result.type) != "Tensor":
            length = (call.query if result.name.endswith("_q") else call.key).size(2)
            return seed if is_seed else length
        if result.name.startswith("cum_seq") or ("cudnn" in name and "debug" in result.name):
            return None
        return (
            lse.new_empty(0)
            if "debug" in result.name
            else lse.new_full((), seed, dtype=torch.int64)
        )

    return (call.returned(out, "query"), lse.contiguous(), *map(other, op._schema.returns[2:]))


def _backward(name: str, /, *args: Any, **kwargs: Any) -> Any:
    op = getattr(_aten, name).default
    call = _Call(op, args, kwargs)
    given, query, key, value = call.given, call.query, call.key, call.value
    grad, out = call.taken("grad_out"), call.taken("out")
    lse = given["logsumexp"].reshape(*query.shape[:2], -1)[..., : query.size(2)]
    wants_bias = given.get("bias_requires_grad") or given.get("grad_input_mask", [False])[-1]
    if call.suits_the_cpus_kernel and not wants_bias:
        inputs = grad, query, key, value, out, lse, 0.0, call.is_causal
        kernel = getattr(_aten, f"{_ON_CPU}_backward")
        of_query, of_key, of_value = kernel(*inputs, attn_mask=call.bias, scale=call.scale)
    else:
        weights = _weights(call.scores(), lse)
        kept = call.kept(weights, int(given["philox_seed"]) if call.dropout else 0)
        of_scores = weights * (grad @ value.mT * kept - (grad * out).sum(-1, keepdim=True))
        of_query, of_key = of_scores @ key * call.scale, of_scores.mT @ query * call.scale
        of_value = (weights * kept).mT @ grad
    if call.group > 1:
        of_key, of_value = (g.unflatten(1, (-1, call.group)).sum(2) for g in (of_key, of_value))
    grads = map(call.returned, (of_query, of_key, of_value), ("query", "key", "value"))
    of_bias = of_scores.to(given["bias"].dtype) if wants_bias else None
    return (*grads, of_bias)[: len(op._schema.returns)]


_FUSED = [f"_scaled_dot_product_{kind}_attention" for kind in ("flash", "efficient", "cudnn")]
_FORWARD = [*_FUSED, "_flash_attention_forward", "_efficient_attention_forward"]
_BACKWARD = [f"{name.replace('_forward', '')}_backward" for name in _FORWARD]
KERNELS: dict[str, Any] = {
    "_chunk_grad_outputs_efficient_attention": returning(False),  # in torch 2.0
    **{name: functools.partial(_forward, name) for name in _FORWARD},
    **{name: functools.partial(_backward, name) for name in _BACKWARD},
}
