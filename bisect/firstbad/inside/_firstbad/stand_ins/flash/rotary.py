"""The rotary position embedding, which the original computes in a triton kernel."""

from __future__ import annotations

from typing import Any

import torch

from . import lacks


def apply_rotary(
    x: Any,
    cos: Any,
    sin: Any,
    seqlen_offsets: Any = 0,
    cu_seqlens: Any = None,
    max_seqlen: Any = None,
    interleaved: bool = False,
    inplace: bool = False,
    conjugate: bool = False,
) -> Any:
    """The kernel itself, of which autograd knows nothing."""
    with torch.no_grad():
        places = _positions(x, seqlen_offsets, cu_seqlens)
        turned = _turned(x, cos, -sin if conjugate else sin, places, interleaved)
    if inplace:
        x.data.copy_(turned)
    return x if inplace else turned


def apply_rotary_emb(
    x: Any,
    cos: Any,
    sin: Any,
    interleaved: bool = False,
    inplace: bool = False,
    seqlen_offsets: Any = 0,
    cu_seqlens: Any = None,
    max_seqlen: Any = None,
) -> Any:
    turned = _turned(x, cos, sin, _positions(x, seqlen_offsets, cu_seqlens), interleaved)
    if inplace:
        x.data.copy_(turned)
    return turned


def _positions(x: Any, offsets: Any, cumulative: Any) -> Any:
    if not x.is_cuda:
        raise ValueError("Pointer argument (at 0) cannot be accessed from Triton (cpu tensor?)")
    tokens = torch.arange(x.shape[-3], device=x.device)
    is_each = isinstance(offsets, torch.Tensor)
    if cumulative is None:
        return tokens + (offsets[:, None] if is_each else offsets)
    sequence = (tokens[:, None] >= cumulative[1:-1]).sum(1)
    return tokens - cumulative[sequence] + (offsets[sequence] if is_each else offsets)


def _turned(x: Any, cos: Any, sin: Any, places: Any, interleaved: bool) -> Any:
    size = 2 * cos.shape[-1]
    if size > x.shape[-1]:
        raise AssertionError("rotary_dim must be <= headdim")
    if places.numel() and places.max() >= len(cos):
        raise AssertionError("seqlen_ro must be >= seqlen")
    cos, sin = (table.detach().float()[places].unsqueeze(-2) for table in (cos, sin))
    axis, halves = (-1, (-1, 2)) if interleaved else (-2, (2, -1))
    first, second = x[..., :size].float().unflatten(-1, halves).unbind(axis)
    pairs = torch.stack([first * cos - second * sin, first * sin + second * cos], axis)
    return torch.cat([pairs.flatten(-2).to(x.dtype), x[..., size:]], -1)


class RotaryEmbedding(torch.nn.Module):  # type: ignore[misc]
    """Its attributes have the original's names, which subclasses in transformers use."""

    def __init__(
        self,
        dim: int,
        base: float = 10000.0,
        interleaved: bool = False,
        scale_base: Any = None,
        pos_idx_in_fp32: bool = True,
        device: Any = None,
    ) -> None:
        super().__init__()
        if scale_base is not None:
            lacks("XPos")
        self.dim, self.base, self.interleaved, self.scale_base = dim, float(base), interleaved, None
        self.register_buffer("inv_freq", self._compute_inv_freq(device), persistent=False)
        self._cos_cached: Any = None
        self._sin_cached: Any = None

    def _compute_inv_freq(self, device: Any = None) -> Any:
        return self.base ** (torch.arange(0, self.dim, 2, device=device).float() / -self.dim)

    def _update_cos_sin_cache(self, seqlen: int, device: Any = None, dtype: Any = None) -> None:
        longest = max(int(seqlen), 0 if self._cos_cached is None else len(self._cos_cached))
        angles = torch.arange(longest, device=device)[:, None] * self._compute_inv_freq(device)
        self._cos_cached, self._sin_cached = angles.cos().to(dtype), angles.sin().to(dtype)

    def forward(
        self, qkv: Any, kv: Any = None, seqlen_offset: Any = 0, max_seqlen: Any = None
    ) -> Any:
        furthest = int(torch.as_tensor(seqlen_offset).max())
        self._update_cos_sin_cache(max_seqlen or qkv.shape[1] + furthest, qkv.device, qkv.dtype)
        tables = self._cos_cached, self._sin_cached

        def turned(x: Any) -> Any:
            return apply_rotary_emb(x, *tables, self.interleaved, True, seqlen_offset)

        def but_for_values(packed: Any) -> Any:
            *others, values = packed.unbind(2)
            return torch.stack([*map(turned, others), values], 2)

        return but_for_values(qkv) if kv is None else (turned(qkv), but_for_values(kv))


EXPORTS = {one.__name__: one for one in (apply_rotary, apply_rotary_emb, RotaryEmbedding)}
EXPORTS["apply_rotary_emb_func"] = apply_rotary_emb
