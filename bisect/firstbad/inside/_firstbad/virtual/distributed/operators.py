"""The collectives that come as operators: from DDP's reducer in C++, and from DTensors."""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist

from .. import gaps, labels
from ..patching import by_name
from . import groups

_OF_DDP = {"allreduce_": "all_reduce", "allgather_": "all_gather", "broadcast_": "broadcast"}


def collective(op: Any, name: str, args: Any, kwargs: Any) -> Any:
    if op._schema.name.startswith("c10d::"):
        return _from_cpp(op, name, args, kwargs)
    given = by_name(op, args, kwargs)
    group = given.get("group_name")
    if isinstance(group, str):
        group = dist.distributed_c10d._resolve_process_group(group)
    elif isinstance(group, torch.ScriptObject):
        group = dist.ProcessGroup.unbox(group)
    inputs = given["tensors"] if name == "batch_p2p_ops" else args[0]
    inputs = inputs if isinstance(inputs, (list, tuple)) else [inputs]
    nccl = group is not None and groups.communicator(group, inputs)
    if name.startswith("wait_tensor"):
        _await_receives(inputs)
    if not nccl or not inputs or labels.storage_of(inputs[0]) is None:
        return _labelled(op(*args, **kwargs), inputs[0]) if inputs else op(*args, **kwargs)
    if name in ("isend", "irecv", "batch_p2p_ops"):
        return _transfers(name, group, inputs, given)
    results = [_functional(name, group, tensor, given) for tensor in inputs]
    return results if "coalesced" in name else results[0]


def _from_cpp(op: Any, name: str, args: Any, kwargs: Any) -> Any:
    """Serve DDP. What it makes for its own checks is labelled as if it were on the host."""
    from . import collectives, handles

    if name not in _OF_DDP:
        return op(*args, **kwargs)
    title = f"DDP's {_OF_DDP[name]}"
    tensors = args[1] if name == "allgather_" else args[0]
    group = handles.group_of(next(one for one in args if isinstance(one, torch.ScriptObject)))
    if group is None or not (nccl := groups.communicator(group, tensors)):
        return op(*args, **kwargs)
    call: tuple[Any, Any]
    if name == "allreduce_":
        call = collectives.reduce_all, (tensors[0], _reduction(args[2]), title)
    elif name == "allgather_":
        call = collectives.gather_all, (args[0][0], tensors[0], title)
    else:
        call = collectives.spread, (tensors, args[2], title)
    return args[0], handles.boxed(nccl.serve(*call, {}, placed=False))


def _reduction(given: Any) -> Any:
    if isinstance(given, str):
        return getattr(dist.ReduceOp, given.upper())
    if not isinstance(given, torch.ScriptObject):
        return given
    if hasattr(dist.ReduceOp, "unbox"):
        return dist.ReduceOp.unbox(given)
    return dist.ReduceOp.RedOpType(given.op()) if given._has_method("op") else dist.ReduceOp.SUM


def _functional(name: str, group: Any, tensor: Any, given: Any) -> Any:
    size, rows = group.size(), len(tensor) if tensor.dim() else 1
    reduction, source = _reduction(given.get("reduce_op")), _labelled(tensor.contiguous(), tensor)

    def result(count: int) -> Any:
        if given.get("out") is not None:
            return given["out"]
        return _labelled(tensor.new_empty((count, *tensor.shape[1:])), tensor)

    if name.startswith(("all_reduce", "broadcast")) or name == "reduce":
        copy = not name.endswith("_")
        output = _labelled(source.clone(), tensor) if copy else tensor
        if reduction is None:
            work = group.broadcast([output], given["src"])
        elif name == "reduce":
            work = group.reduce(output, given["dst"], reduction)
        else:
            work = group.allreduce([output], reduction)
    elif name.startswith("all_gather_into_tensor"):
        work = group._allgather_base(output := result(rows * size), source)
    elif name.startswith("reduce_scatter_tensor"):
        work = group._reduce_scatter_base(output := result(rows // size), source, reduction)
    elif name == "all_to_all_single":
        received, sent = given["output_split_sizes"], given["input_split_sizes"]
        work = group.alltoall_base(output := result(sum(received)), source, received, sent)
    elif name == "gather":
        work = group.gather(output := result(rows * size), source, given["dst"])
    elif name == "scatter":
        work = group.scatter(output := result(rows // size), source.chunk(size), given["src"])
    elif name == "shard_dim_alltoall":
        sent = [_labelled(t.contiguous(), tensor) for t in tensor.chunk(size, given["shard_dim"])]
        parts = [_labelled(torch.empty_like(sent[group.rank()]), tensor) for _ in range(size)]
        group.alltoall(parts, sent).complete()
        return _labelled(torch.cat(parts, given["gather_dim"]), tensor)
    else:
        gaps.refuse(f"The functional collective {name}")
    work.complete()
    return output


def _transfers(name: str, group: Any, tensors: Any, given: Any) -> Any:
    """Start sends and receives, which `wait_tensor` ends. A send returns an empty tensor."""
    kinds = given.get("op_list", [name])
    peers = given.get("peer_list", [given.get("dst", given.get("src"))])
    results = []
    for kind, peer, tensor in zip(kinds, peers, tensors):
        (group.send if kind == "isend" else group.recv)([tensor], peer, 0)
        results.append(_labelled(tensor.new_empty(0), tensor) if kind == "isend" else tensor)
    return results if name == "batch_p2p_ops" else results[0]


def _await_receives(tensors: Any) -> None:
    from .work import await_writers

    await_writers(None, tensors)


def _labelled(result: Any, like: Any) -> Any:
    for one in result if isinstance(result, (list, tuple)) else [result]:
        if isinstance(one, torch.Tensor):
            labels.settle(labels.storage_of(one), labels.where_is(like))
    return result
