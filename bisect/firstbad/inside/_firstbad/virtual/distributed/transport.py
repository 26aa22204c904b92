"""Move tensors between the ranks of a group, on the few calls that every version's gloo has."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator, Sequence

import torch
import torch.distributed as dist

from .. import gaps
from ..labels import unwatched

_Group = dist.ProcessGroup
_all_gather, _broadcast = _Group.allgather, _Group.broadcast
_all_to_all = getattr(_Group, "alltoall_base", None) or _Group.all_to_all_single
send, receive = _Group.send, _Group.recv

_FOLDS = {
    "SUM": torch.add, "AVG": torch.add, "PRODUCT": torch.mul, "MIN": torch.minimum,
    "MAX": torch.maximum,
}  # fmt: skip


@contextlib.contextmanager
def own_work() -> Iterator[None]:
    """Keep our buffers out of the labels, of autograd, and of inference mode, which gloo lacks."""
    with unwatched(), torch.inference_mode(False), torch.no_grad():
        yield


def packed(*tensors: Any) -> Any:
    """Copy tensors into one row of bytes. NCCL counts elements, and minds no shapes."""
    rows = [one.detach().clone(memory_format=torch.contiguous_format).view(-1) for one in tensors]
    return torch.cat([row.view(torch.uint8) for row in rows if row.numel()] or [buffer(0)])


def buffer(size: int) -> Any:
    return torch.empty(size, dtype=torch.uint8, device="cpu")


def size_of(*tensors: Any) -> int:
    return sum(one.numel() * one.element_size() for one in tensors)


def unpack(data: Any, *tensors: Any) -> None:
    """Fill tensors from a row of bytes, unseen by autograd as NCCL's writes are."""
    for tensor, part in zip(tensors, data.split([size_of(one) for one in tensors])):
        if tensor.numel():
            with torch.inference_mode(tensor.is_inference()):
                tensor.data.copy_(part.clone().view(tensor.dtype).view(tensor.shape))


def gathered(group: Any, data: Any) -> list[Any]:
    parts = [buffer(len(data)) for _ in range(group.size())]
    if len(data):
        _all_gather(group, [parts], [data]).wait()
    return parts


def broadcast(group: Any, data: Any, root: int) -> Any:
    options = dist.BroadcastOptions()
    options.rootRank = root
    if len(data):
        _broadcast(group, [data], options).wait()
    return data


def exchanged(group: Any, data: Any, sent: Sequence[int], received: Sequence[int]) -> Any:
    result = buffer(sum(received))
    _all_to_all(group, result, data, list(received), list(sent), dist.AllToAllOptions()).wait()
    return result


def reduced(group: Any, tensors: Sequence[Any], op: Any) -> Any:
    """Reduce in the ranks' order, in any type. NCCL also averages, integers too."""
    name = next((name for name in _FOLDS if op == getattr(dist.ReduceOp, name)), None)
    if name is None:
        gaps.refuse("This ReduceOp")
    dtype = tensors[0].dtype
    if not size_of(*tensors):
        return buffer(0)
    wide = torch.float32 if dtype.is_floating_point and tensors[0].element_size() < 4 else dtype
    parts = (part.view(dtype).to(wide) for part in gathered(group, packed(*tensors)))
    total = functools.reduce(_FOLDS[name], parts)
    if name == "AVG":
        total = total / group.size()
    return packed(total.to(dtype))
