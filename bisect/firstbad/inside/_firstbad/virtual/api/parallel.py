"""The C++ helpers that sort tensors by GPU or spread them, for optimizers and `DataParallel`."""

from __future__ import annotations

from typing import Any

import torch

from ...hooks import wrap
from .. import labels
from ..patching import BASE, VERSION, in_c, returning

_real_cat = torch.cat


def patch() -> None:
    in_c(_scatter=_scatter, _gather=_gather, _broadcast=_broadcast)
    in_c(_broadcast_coalesced=_broadcast_each)
    if VERSION >= (2, 1):
        wrap(torch._C, "_group_tensors_by_device_and_dtype", _grouped)
    wrap(torch.nn.parallel.comm, "reduce_add_coalesced", _with_zeros_placed)
    # Gradients of replicas are then added up by copies, as between GPUs that NCCL cannot join.
    torch.cuda.nccl.is_available = returning(False)


def _scatter(tensor: Any, gpus: Any, sizes: Any, dim: int, streams: Any) -> list[Any]:
    parts = (
        BASE.split_with_sizes(tensor, sizes, dim) if sizes else BASE.chunk(tensor, len(gpus), dim)
    )
    return [part.to(gpu) for part, gpu in zip(parts, gpus)]


def _gather(tensors: Any, dim: int, gpu: int | None) -> Any:
    device = "cpu" if gpu == -1 else "cuda" if gpu is None else gpu
    return _real_cat([tensor.to(device) for tensor in tensors], dim)


def _broadcast(tensor: Any, gpus: Any) -> list[Any]:
    return [tensor.to(gpu) for gpu in gpus]


def _broadcast_each(tensors: Any, gpus: Any, buffer_size: int) -> list[list[Any]]:
    if any(tensor.get_device() != gpus[0] for tensor in tensors):
        raise RuntimeError(f"All tensors must be on devices[0]: {gpus[0]}")
    return [list(tensors), *([tensor.detach().to(gpu) for tensor in tensors] for gpu in gpus[1:])]


def _with_zeros_placed(real: Any, replicas: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a parameter that got no gradient, C++ makes zeros without saying on which GPU."""
    for grads in replicas:
        known = (labels.label_of(labels.storage_of(grad)) for grad in grads)
        gpu = max((label.where for label in known if label), default=labels.ANY)
        for grad in grads:
            labels.settle(labels.storage_of(grad), max(gpu, 0))
    return real(replicas, *args, **kwargs)


def _grouped(real: Any, lists: Any, with_indices: bool = False) -> Any:
    """Group the rows of several lists by the first list's device and type."""
    real(lists, False)  # it refuses types that do not go together
    for first, *others in zip(*filter(None, lists)):
        if any(_is_astray(one, first) for one in others):
            real([[torch.empty(0, device=name)] for name in ("cpu", "meta")], False)  # raises
    groups: dict[Any, Any] = {}
    for at, first in enumerate(lists[0]):
        dtype = first.dtype if VERSION >= (2, 4) else str(first.dtype).partition(".")[2]
        columns, indices = groups.setdefault((first.device, dtype), ([[] for _ in lists], []))
        for column, tensors in zip(columns, lists):
            column.extend(tensors[at : at + 1])
        if with_indices:
            indices.append(at)
    return groups


def _is_astray(tensor: Any, first: Any) -> bool:
    """What may be an optimizer's `step` may stay on the host."""
    if tensor is None:
        return False
    where, home = labels.where_is(tensor), labels.where_is(first)
    may_be_a_step = where == labels.HOST and tensor.dtype in (torch.float32, torch.float64)
    return where != home and labels.ANY not in (where, home) and not may_be_a_step
