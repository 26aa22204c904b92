"""Which operators take tensors from several devices, and CUDA's errors for the others."""

from __future__ import annotations

from typing import Any, Sequence, Tuple

import torch

from ..devices import thread
from ..labels import ANY, HOST, device_at
from ..patching import VERSION
from . import gradients

Given = Tuple[str, Any, int]
"""An argument's name, its tensor, and where that is."""

# These copy, look only at shapes and types, or read an argument on the host.
FREE = {
    "copy_", "copy", "_foreach_copy_", "_foreach_copy", "_to_copy", "set_", "is_set_to",
    "is_same_size", "_has_compatible_shallow_copy_type", "resize_as_", "record_stream",
    "slice_scatter", "diagonal_scatter", "select_scatter", "as_strided_scatter",
    "_pack_padded_sequence", "_ctc_loss", "_ctc_loss_backward", "_new_zeros_with_same_feature_meta",
    "_nested_tensor_from_mask_left_aligned", "_nested_view_from_buffer", "_assert_tensor_metadata",
}  # fmt: skip
INDEXING = {
    "index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index", "_unsafe_index_put",
    "_unsafe_masked_index", "_unsafe_masked_index_put_accumulate",
}  # fmt: skip
# `x[index] = 1` takes these shortcuts only if both are on one device, which to C++ they always are.
_FILLING = {"index_fill_", "masked_fill_"}
# Operators outside the `pointwise` tag that leave the check to the same iterator.
_ITERATED = {"where", "mse_loss", "smooth_l1_loss", "masked_fill", "masked_fill_", "floor_divide"}
# Their generated wrappers have one underscore after `wrapper_CUDA`, and the others two.
_STRUCTURED = {
    "mm", "addmm", "bmm", "baddbmm", "addmv", "cat", "gather", "scatter", "scatter_add",
    "nll_loss_forward", "index_add", "index_copy",
}  # fmt: skip
# The operator whose wrapper CUDA's error names, and its names for the arguments.
_THROUGH = {"embedding": ("index_select", {"weight": "self", "indices": "index"})}
_SAME = "Expected all tensors to be on the same device, but"


def check(op: Any, name: str, given: Sequence[Given], writes_first: bool) -> None:
    """Raise CUDA's error, unless it lets these tensors, which are not all in one place, meet."""
    given = [one for one in given if one[2] != ANY]
    if thread.is_indexing and name in _FILLING:
        given = [("indices", *one[1:]) if one[0] in ("index", "mask") else one for one in given]
        name = "index_put_"
    if name in INDEXING:
        given = _without_indices(given, is_read="put" not in name)
    # A number on the host is passed by value, unless it is to be written to.
    written = given[0][1] if writes_first and given and name != "fill_" else None
    placed = [one for one in given if one[2] != HOST or one[1].dim() or one[1] is written]
    if name == "fill_" and len(placed) == 2:
        return
    odd = next((one for one in placed if one[2] != placed[0][2]), None)
    if odd and not gradients.is_a_formula():
        raise RuntimeError(_message(op, name, placed[0], odd))
    gradients.send_home(one for _, one, where in given if where == HOST and not one.dim())


def _without_indices(given: Sequence[Given], is_read: bool) -> list[Given]:
    """To read, they may be on the host. To write, they may be anywhere."""
    home = next((where for name, _, where in given if name == "self"), ANY)
    places = {where for name, _, where in given if name == "indices"}
    if is_read and home != ANY and places - {HOST, home}:
        raise RuntimeError(
            "indices should be either on cpu or on the same device as the indexed tensor "
            f"({device_at(home)})"
        )
    return [
        one for one in given if one[0] != "indices" and (one[0] == "self" or one[1].numel() > 1)
    ]


def _message(op: Any, name: str, first: Given, odd: Given) -> str:
    one, other = device_at(first[2]), device_at(odd[2])
    if name == "convolution" and HOST in (first[2], odd[2]):
        kinds = f"Input type ({first[1].type()}) and {odd[0]} type ({odd[1].type()})"
        return f"{kinds} should be the same"
    if torch.Tag.pointwise in op.tags or name in _ITERATED or name in INDEXING:
        one, other = (other, one) if first[2] == HOST else (one, other)
        return f"{_SAME} found at least two devices, {one} and {other}!"
    name, names = _THROUGH.get(name, (name, {}))
    argument = names.get(odd[0], odd[0])
    method = f"in method wrapper_CUDA_{'' if name.rstrip('_') in _STRUCTURED else '_'}{name}"
    if VERSION >= (2, 8):
        return (
            f"{_SAME} got {argument} is on {other}, different from other tensors on {one} "
            f"(when checking argument {method})"
        )
    return (
        f"{_SAME} found at least two devices, {one} and {other}! "
        f"(when checking argument for argument {argument} {method})"
    )
