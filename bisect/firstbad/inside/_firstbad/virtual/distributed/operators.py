"""The collectives that come as operators: from DDP's reducer in C++, and from DTensors."""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist

from .. import gaps, labels
from . import groups


def collective(op: Any, name: str, args: Any, kwargs: Any) -> Any:
    if op._schema.name.startswith("c10d::"):
        return _from_cpp(op, name, args, kwargs)
    given = {**dict(zip((a.name for a in op._schema.arguments), args)), **kwargs}
    group = given.get("group_name")
    if isinstance(group, str):
        group = dist.distributed_c10d._resolve_process_group(group)
    elif isinstance(group, torch.ScriptObject):
        group = dist.ProcessGroup.unbox(group)
    inputs = args[0] if isinstance(args[0], (list, tuple)) else [args[0]]
    nccl = group is not None and groups.communicator(group, inputs)
    if not nccl or labels.storage_of(inputs[0]) is None:
        return _labelled(op(*args, **kwargs), inputs[0])
    results = [_functional(name, group, tensor, given) for tensor in inputs]
    return results if "coalesced" in name else results[0]


def _from_cpp(op: Any, name: str, args: Any, kwargs: Any) -> Any:
    """Have the ranks meet, and let gloo do the rest, as C++ wants its handle."""
    boxed = next((one for one in args if isinstance(one, torch.ScriptObject)), None)
    unbox = getattr(dist.ProcessGroup, "unbox", None)
    group = unbox(boxed) if unbox and boxed is not None else dist.group.WORLD
    tensors = args[1] if name == "allgather_" else args[0]
    names = {"allreduce_": "all_reduce", "allgather_": "all_gather", "broadcast_": "broadcast"}
    if name in names and (nccl := groups.communicator(group, tensors)):
        # What DDP makes for its own checks is labelled as if it were on the host.
        nccl.meet(f"DDP's {names[name]}", tensors, placed=False)
    return op(*args, **kwargs)


def _functional(name: str, group: Any, tensor: Any, given: Any) -> Any:
    size, rows = group.size(), len(tensor) if tensor.dim() else 1
    reduction = given.get("reduce_op")
    if isinstance(reduction, str):
        reduction = getattr(dist.ReduceOp, reduction.upper())
    elif isinstance(reduction, torch.ScriptObject):
        reduction = dist.ReduceOp.unbox(reduction)

    def result(count: int) -> Any:
        if given.get("out") is not None:
            return given["out"]
        return _labelled(tensor.new_empty((count, *tensor.shape[1:])), tensor)

    if name.startswith(("all_reduce", "broadcast")):
        output = tensor if name.endswith("_") else _labelled(tensor.clone(), tensor)
        if reduction is None:
            group.broadcast([output], given["src"])
        else:
            group.allreduce([output], reduction)
    elif name.startswith("all_gather_into_tensor"):
        group.allgather([(output := result(rows * size)).chunk(size) if rows else []], [tensor])
    elif name.startswith("reduce_scatter_tensor"):
        group.reduce_scatter([output := result(rows // size)], [tensor.chunk(size)], reduction)
    elif name == "all_to_all_single":
        received, sent = given["output_split_sizes"], given["input_split_sizes"]
        group.alltoall((output := result(sum(received))).split(received), tensor.split(sent))
    elif name == "shard_dim_alltoall":
        sent = tensor.chunk(size, given["shard_dim"])
        parts = [_labelled(torch.empty_like(sent[group.rank()]), tensor) for _ in range(size)]
        group.alltoall(parts, sent)
        output = _labelled(torch.cat(parts, given["gather_dim"]), tensor)
    else:
        gaps.refuse(f"The functional collective {name}")
    return output


def _labelled(result: Any, like: Any) -> Any:
    for one in result if isinstance(result, (list, tuple)) else [result]:
        if isinstance(one, torch.Tensor):
            labels.settle(labels.storage_of(one), labels.where_is(like))
    return result
