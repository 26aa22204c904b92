"""What torch asks of a collective's tensors before it hands them to NCCL, in its words."""

from __future__ import annotations

from typing import Any, Sequence

import torch
import torch.distributed as dist

from ..labels import ANY, HOST, device_at, storage_of, where_is
from ..ops import refusals
from ..ops.operator import operator
from ..patching import VERSION

IS_REWRITTEN = hasattr(dist, "ProcessGroupNCCL2") and not getattr(
    dist.distributed_c10d, "_NCCL_LEGACY_AVAILABLE", True
)
"""Whether "nccl" is the backend that torch calls nccl2, which has some words of its own."""
BackendError = getattr(dist, "DistBackendError", RuntimeError)
NO_HOST = "No backend type associated with device type cpu"


def of_kind(kind: type[Exception]) -> type[Exception]:
    """Before torch 2.2, all of the backend's errors were RuntimeErrors."""
    return kind if VERSION >= (2, 2) else RuntimeError


def expect(holds: object, message: str, kind: type[Exception] = ValueError) -> None:
    if not holds:
        raise of_kind(kind)(message)


def place(tensors: Sequence[Any], bound: int | None) -> int | None:
    """Return the GPU of a call, where that is known. `bound` is the group's `device_id`."""
    places = {where_is(tensor) for tensor in tensors} - {ANY}
    if HOST in places:
        raise RuntimeError(NO_HOST if VERSION >= (2, 1) else "Tensors must be CUDA and dense")
    if places and bound is not None and bound not in places:
        if IS_REWRITTEN:
            found = device_at(max(places))
            raise RuntimeError(f"Expected tensor on {device_at(bound)} but found tensor on {found}")
        raise BackendError(
            "Attempt to perform collective on tensor not on device passed to init_process_group"
        )
    return max(places, default=None)


def movable(tensors: Sequence[Any]) -> None:
    for tensor in tensors:
        expect(tensor.layout == torch.strided, "Tensors must be CUDA and dense")
        if tensor.dtype == torch.int16 and IS_REWRITTEN:
            raise RuntimeError("Unsupported tensor data type for NCCL")
        said = "Input tensor data type is not supported for NCCL process group: Short"
        expect(tensor.dtype != torch.int16, said, TypeError)
        if (storage := storage_of(tensor)) is not None and not storage.nbytes():
            refusals.check_allocated(operator(torch.ops.aten.clone.default), [tensor], {})


def contiguous(*tensors: Any) -> None:
    """Channels last counts too. A tensor on the host is refused for that, before anything else."""
    for tensor in tensors:
        if tensor.layout == torch.strided and not tensor.is_contiguous():
            form = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.dim())
            holds = form is not None and tensor.is_contiguous(memory_format=form)
            expect(holds or where_is(tensor) == HOST, "Tensors must be contiguous")


def contiguous_if_rewritten(*tensors: Any) -> None:
    """Check tensors that the older backend takes in any layout."""
    if IS_REWRITTEN:
        contiguous(*tensors)


def transferable(tensor: Any) -> None:
    """Check what is sent or received. From torch 2.2 to 2.8, any layout only gets a warning."""
    if IS_REWRITTEN or VERSION < (2, 2):
        contiguous(tensor)
    elif VERSION >= (2, 9):
        expect(is_dense(tensor), "Tensors for P2P must be non-overlapping and dense")


def is_dense(tensor: Any) -> bool:
    """Whether its elements fill one stretch of memory, in whatever order."""
    if tensor.layout != torch.strided or tensor.is_contiguous():
        return True
    order = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return bool(tensor.permute(order).is_contiguous())


def exchangeable(*tensors: Any) -> None:
    """Check the tensors of an all-to-all, which some releases take for transfers."""
    if not (2, 2) <= VERSION < (2, 7):
        contiguous(*tensors)


def unsupported(what: str) -> Exception:
    if IS_REWRITTEN:
        return RuntimeError(f"Backend nccl does not support {what}")
    return of_kind(NotImplementedError)(f"ProcessGroupNCCL does not support {what}")
