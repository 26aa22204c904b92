"""Attention as FlashAttention computes it: summed in float32, with no score matrix on the GPU.

The work is done on the host, a block of queries at a time. As on a GPU, the backward pass keeps
only the inputs, the result and a number for each row, and computes the scores again.
"""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass
from typing import Any, Iterator, NamedTuple, Sequence

import torch

from . import lacks

_BLOCK = 256


class Span(NamedTuple):
    """Queries and the keys that they attend to, in all rows of a batch."""

    queries: range
    keys: range
    slopes: Any = None
    """ALiBi's, of the shape (heads,) or (batch, heads)."""


@dataclass(frozen=True)
class Plan:
    spans: Sequence[Span]
    scale: float
    left: int
    right: int
    """How far a query sees on each side. If negative, to the end."""
    softcap: float = 0.0
    dropout: float = 0.0
    from_the_start: bool = False
    """Whether the first query is level with the first key, and not the last with the last."""


class _Block(NamedTuple):
    queries: Any
    keys: Any
    """Both index a tensor of the shape (batch, heads, tokens, ...)."""
    weights: Any
    kept: Any
    """Dropout's factor for each weight."""
    slope: Any
    """Of each score, by the product of its query and its key."""
    sums: Any


def attend(q: Any, k: Any, v: Any, plan: Plan) -> tuple[Any, Any]:
    """Take (batch, tokens, heads, size). Also return the log of each softmax's denominator."""
    # Drawn from the GPU's generator, which checkpointing restores.
    seed = int(torch.randint(2**62, (), device=q.device)) if plan.dropout else 0
    result, sums = _Attention.apply(q, k, v, plan, seed)
    return result, sums


class _Attention(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, q: Any, k: Any, v: Any, plan: Plan, seed: int) -> Any:
        queries, keys, values = (_on_host(one, q.shape[2]) for one in (q, k, v))
        out, sums = _forward(queries, keys, values, plan, seed)
        result, sums = _like(q, out), sums.to(q.device)
        ctx.plan, ctx.seed = plan, seed
        ctx.save_for_backward(q, k, v, result, sums)
        ctx.mark_non_differentiable(sums)
        return result, sums

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, gradient: Any, _: Any) -> Any:
        given = ctx.saved_tensors[:3]
        wide = (_on_host(one, gradient.shape[2]) for one in (*given, gradient))
        return (*map(_like, given, _backward(list(wide), ctx.plan, ctx.seed)), None, None)


@contextlib.contextmanager
def _our_work() -> Iterator[None]:
    """The arguments have been checked by now, so an error here is none that a GPU would raise."""
    try:
        yield
    except Exception as error:
        lacks(f"kernel, whose stand-in failed ({type(error).__name__}: {error})")


@_our_work()
def _forward(queries: Any, keys: Any, values: Any, plan: Plan, seed: int) -> tuple[Any, Any]:
    out, sums = torch.zeros_like(queries), queries.new_full(queries.shape[:3], math.inf)
    for block in _blocks(queries, keys, plan, seed):
        out[block.queries] = (block.weights * block.kept) @ values[block.keys]
        sums[block.queries] = block.sums
    return out, sums


@_our_work()
def _backward(tensors: Sequence[Any], plan: Plan, seed: int) -> tuple[Any, Any, Any]:
    queries, keys, values, of_out = tensors
    of_q, of_k, of_v = map(torch.zeros_like, (queries, keys, values))
    for block in _blocks(queries, keys, plan, seed):
        weights, of_rows = block.weights, of_out[block.queries]
        of_v[block.keys] += (weights * block.kept).mT @ of_rows
        of_weights = of_rows @ values[block.keys].mT * block.kept
        centred = of_weights - (of_weights * weights).sum(-1, keepdim=True)
        of_products = weights * centred * block.slope
        of_q[block.queries] = of_products @ keys[block.keys]
        of_k[block.keys] += of_products.mT @ queries[block.queries]
    return of_q, of_k, of_v


def _on_host(tensor: Any, heads: int) -> Any:
    """Put the heads first, and repeat those that several heads of queries share."""
    wide = tensor.detach().cpu().float().transpose(1, 2)
    return wide.repeat_interleave(heads // tensor.shape[2], 1)


def _like(tensor: Any, wide: Any) -> Any:
    """Undo `_on_host`, with the sum over each head's repeats."""
    summed = wide.unflatten(1, (tensor.shape[2], -1)).sum(2)
    return summed.transpose(1, 2).contiguous().to(tensor.dtype).to(tensor.device)


def _blocks(queries: Any, keys: Any, plan: Plan, seed: int) -> Iterator[_Block]:
    generator = torch.Generator("cpu").manual_seed(seed)
    for span in (span for span in plan.spans if span.keys):
        columns = _tokens(span.keys)
        lead = 0 if plan.from_the_start else len(span.keys) - len(span.queries)
        for start in range(0, len(span.queries), _BLOCK):
            some = span.queries[start : start + _BLOCK]
            scores, slope = queries[_tokens(some)] @ keys[columns].mT * plan.scale, plan.scale
            if plan.softcap > 0:
                squashed = torch.tanh(scores / plan.softcap)
                scores, slope = squashed * plan.softcap, slope * (1 - squashed * squashed)
            level = torch.arange(len(some), device="cpu")[:, None] + (start + lead)
            ahead = torch.arange(len(span.keys), device="cpu") - level
            weights, sums = _softmax(_placed(scores, ahead, span, plan))
            kept: Any = 1.0
            if plan.dropout:
                drawn = torch.rand(weights.shape, generator=generator, out=weights.new_empty(0))
                kept = (drawn >= plan.dropout).float() / (1 - plan.dropout)
            yield _Block(_tokens(some), columns, weights, kept, slope, sums)


def _tokens(some: range) -> tuple[slice, ...]:
    return slice(None), slice(None), slice(some.start, some.stop)


def _placed(scores: Any, ahead: Any, span: Span, plan: Plan) -> Any:
    """Apply what depends on how far a key is ahead of its query."""
    if span.slopes is not None:
        scores = scores - span.slopes.detach().cpu()[..., None, None] * ahead.abs()
    if plan.left >= 0:
        scores = scores.masked_fill(ahead < -plan.left, -math.inf)
    if plan.right >= 0:
        scores = scores.masked_fill(ahead > plan.right, -math.inf)
    return scores


def _softmax(scores: Any) -> tuple[Any, Any]:
    """A query that sees no key gets zeros, and the log of its denominator is infinite."""
    sums = scores.logsumexp(-1)
    sums = sums.masked_fill(sums == -math.inf, math.inf)
    return (scores - sums[..., None]).exp(), sums
