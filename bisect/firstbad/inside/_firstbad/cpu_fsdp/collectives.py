"""Make gloo serve the calls that are written for NCCL."""

from __future__ import annotations

import re
import sys
from typing import Any, Callable

from ..imports import after_import
from ..wrapping import wrap
from .patching import mark_emulated, rewrite
from .tensors import on_cpu

# How gloo declines a collective. It does so before it sends anything.
_DECLINED = re.compile(r"no support for _\w+_base|does not support _\w+_base")


def patch(torch: Any) -> None:
    dist = torch.distributed
    # All versions: NCCL is the backend that is asked for or assumed, and is bound to one GPU.
    for owner in (dist, dist.distributed_c10d):
        rewrite(owner, "init_process_group", backend=lambda b: _gloo(b or "nccl"), device_id=_none)
        rewrite(owner, "new_group", backend=_gloo, device_id=_none)
        rewrite(owner, "barrier", device_ids=_none)
        wrap(owner, "all_gather", _all_gather)
        wrap(owner, "all_reduce", _all_reduce)
        wrap(owner, "all_gather_into_tensor", _all_gather_into_tensor)
        wrap(owner, "reduce_scatter_tensor", _reduce_scatter_tensor)
    wrap(dist, "_broadcast_coalesced", _broadcast_coalesced)
    # All versions: DDP, which an FSDP repro may compare against, is told its GPU.
    ddp = torch.nn.parallel.DistributedDataParallel
    rewrite(ddp, "__init__", device_ids=_none, output_device=_none)
    after_import("torch.distributed.device_mesh", _patch_mesh)


def _gloo(backend: Any) -> Any:
    return "gloo" if "nccl" in str(backend).lower() else backend


def _none(value: object) -> None:
    return None


def _patch_mesh(module: Any) -> None:
    """torch 2.2 and later: a mesh of "cuda" devices, which is also `fully_shard`'s default."""
    rewrite(module.DeviceMesh, "__init__", device_type=on_cpu)


def _carried(tensor: Any) -> Any:
    """gloo in torch 2.0 and 2.1 lacks bfloat16, but carries its bits as float16 unchanged."""
    torch = sys.modules["torch"]
    return tensor.detach().view(torch.float16) if tensor.dtype == torch.bfloat16 else tensor


def _broadcast_coalesced(real: Any, group: Any, tensors: Any, /, *args: Any, **kwargs: Any) -> Any:
    """How `sync_module_states` sends rank 0's weights."""
    return real(group, [_carried(tensor) for tensor in tensors], *args, **kwargs)


def _all_gather(
    real: Any, tensor_list: Any, tensor: Any, group: Any = None, async_op: bool = False
) -> Any:
    """NCCL gathers parts of unequal size, as FSDP 1 in torch 2.0 needs. No gloo does."""
    dist = sys.modules["torch"].distributed
    tensor, *tensor_list = map(_carried, (tensor, *tensor_list))
    if len({part.shape for part in tensor_list}) <= 1:
        return real(tensor_list, tensor, group, async_op)
    mark_emulated()
    tensor_list[dist.get_rank(group)].detach().copy_(tensor.detach())
    sources = dist.get_process_group_ranks(group or dist.group.WORLD)
    for source, part in zip(sources, tensor_list):
        work = dist.broadcast(part, source, group, async_op=True)
        work.wait()
    return work if async_op else None


def _all_reduce(
    real: Any, tensor: Any, op: Any = None, group: Any = None, async_op: bool = False
) -> Any:
    """NCCL averages, which FSDP 2 relies on, and sums bfloat16. Older gloo does neither."""
    torch = sys.modules["torch"]
    dist = torch.distributed
    average = _is_average(op)
    if op is None or average:
        op = dist.ReduceOp.SUM
    if not average and tensor.dtype != torch.bfloat16:
        return real(tensor, op, group, async_op)
    mark_emulated()
    total = tensor.detach().float() if tensor.dtype == torch.bfloat16 else tensor.detach()
    work = real(total, op, group, async_op=True)
    return _finish(
        work,
        async_op,
        lambda: tensor.detach().copy_(total / dist.get_world_size(group) if average else total),
    )


def _all_gather_into_tensor(
    real: Any, output_tensor: Any, input_tensor: Any, group: Any = None, async_op: bool = False
) -> Any:
    """gloo in torch 2.0 and 2.1 gathers only into a list."""
    try:
        return real(output_tensor, input_tensor, group, async_op)
    except RuntimeError as error:
        if not _DECLINED.search(str(error)):
            raise
    mark_emulated()
    dist = sys.modules["torch"].distributed
    parts = output_tensor.detach().view(dist.get_world_size(group), *input_tensor.shape)
    return dist.all_gather(list(parts), input_tensor, group, async_op)


def _reduce_scatter_tensor(
    real: Any, output: Any, input: Any, op: Any = None, group: Any = None, async_op: bool = False
) -> Any:
    """gloo has no reduce-scatter in torch 2.0 and 2.1: reduce everything, keep this rank's part."""
    dist = sys.modules["torch"].distributed
    if not _is_average(op):
        try:
            return real(output, input, dist.ReduceOp.SUM if op is None else op, group, async_op)
        except RuntimeError as error:
            if not _DECLINED.search(str(error)):
                raise
    mark_emulated()
    parts = input.detach().clone().view(dist.get_world_size(group), *output.shape)
    work = dist.all_reduce(parts, op, group, async_op=True)
    return _finish(work, async_op, lambda: output.detach().copy_(parts[dist.get_rank(group)]))


def _is_average(op: Any) -> bool:
    return op is not None and bool(op == sys.modules["torch"].distributed.ReduceOp.AVG)


def _finish(work: Any, async_op: bool, deliver: Callable[[], object]) -> Any:
    """Complete a collective now; a caller that wanted a handle gets a finished one."""
    if work is not None:  # None on a rank outside the group
        work.wait()
        deliver()
    return work if async_op else None
