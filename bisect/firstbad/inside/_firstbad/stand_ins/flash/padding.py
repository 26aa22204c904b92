"""From a padded batch to its tokens in one row, and back."""

from __future__ import annotations

from typing import Any

import torch

from . import RELEASE


def index_first_axis(input: Any, indices: Any) -> Any:
    return input.index_select(0, indices)


def index_put_first_axis(values: Any, indices: Any, first_axis_dim: int) -> Any:
    return values.new_zeros(first_axis_dim, *values.shape[1:]).index_put((indices,), values)


def pad_input(hidden_states: Any, indices: Any, batch: int, seqlen: int) -> Any:
    rows = index_put_first_axis(hidden_states, indices, batch * seqlen)
    return rows.unflatten(0, (batch, seqlen))


def unpad_input(hidden_states: Any, attention_mask: Any, unused_mask: Any = None) -> Any:
    """From 2.7 it has a fifth result, which code for earlier releases fails to unpack."""
    taken = attention_mask if unused_mask is None else attention_mask + unused_mask
    found = _unpadded(hidden_states, taken, taken.sum(-1))
    return (*found, attention_mask.sum(-1, dtype=torch.int32)) if RELEASE >= (2, 7) else found


def unpad_input_for_concatenated_sequences(
    hidden_states: Any, attention_mask_in_length: Any
) -> Any:
    """Each row of the mask holds the lengths of that row's sequences, and then zeros."""
    lengths = attention_mask_in_length
    columns = torch.arange(lengths.shape[-1], device=lengths.device)
    return _unpadded(hidden_states, columns < lengths.sum(-1)[:, None], lengths[lengths != 0])


def _unpadded(states: Any, mask: Any, lengths: Any) -> tuple[Any, ...]:
    indices = mask.flatten().nonzero()[:, 0]
    ends = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]).to(torch.int32)
    return index_first_axis(states.flatten(0, 1), indices), indices, ends, int(lengths.max())


_ALL = (
    index_first_axis, index_put_first_axis, pad_input, unpad_input,
    unpad_input_for_concatenated_sequences,
)  # fmt: skip
EXPORTS = {one.__name__: one for one in _ALL}
