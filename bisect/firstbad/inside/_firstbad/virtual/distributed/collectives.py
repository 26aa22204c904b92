"""NCCL's collectives, as methods of a process group. Each is complete when it returns."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import torch
import torch.distributed as dist

from ...calls import tensors_in
from . import transport
from .nccl import Communicator
from .transport import packed, size_of, unpack

METHODS: dict[str, Callable[..., Any]] = {}
"""By their names in `ProcessGroup`. Each takes the communicator, and returns its results."""


def _method(*names: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        METHODS.update(dict.fromkeys(names, function))
        return function

    return register


def _op(options: Any) -> Any:
    return dist.ReduceOp.SUM if options is None else getattr(options, "reduceOp", options)


def _root(options: Any) -> int:
    return int(getattr(options, "rootRank", options or 0))


@_method("allreduce", "allreduce_coalesced")
def all_reduce(nccl: Communicator, tensors: Any, opts: Any = None) -> Any:
    for tensor in tensors_in(tensors):
        nccl.meet("all_reduce", [tensor])
        unpack(transport.reduced(nccl.group, [tensor], _op(opts)), tensor)
    return tensors_in(tensors)


@_method("reduce")
def reduce(nccl: Communicator, tensors: Any, opts: Any = None) -> Any:
    nccl.meet(f"reduce to {_root(opts)}", tensors := tensors_in(tensors))
    total = transport.reduced(nccl.group, tensors, _op(opts))
    if nccl.rank == _root(opts):
        unpack(total, *tensors)
    return tensors


@_method("broadcast")
def broadcast(nccl: Communicator, tensors: Any, opts: Any = None) -> Any:
    nccl.meet(f"broadcast from {_root(opts)}", tensors := tensors_in(tensors))
    unpack(transport.broadcast(nccl.group, packed(*tensors), _root(opts)), *tensors)
    return tensors


@_method("allgather")
def all_gather(nccl: Communicator, outputs: Any, inputs: Any, opts: Any = None) -> Any:
    outputs, inputs = tensors_in(outputs), tensors_in(inputs)
    if len({size_of(part) for part in outputs}) == 1 and len(outputs) == nccl.size:
        _same_type(inputs[0], outputs[0])
        nccl.meet("all_gather", inputs, also=outputs)
        _expect(size_of(*inputs) == size_of(outputs[0]), "All tensor operands must have one size")
        unpack(torch.cat(transport.gathered(nccl.group, packed(*inputs))), *outputs)
        return outputs
    _expect(len(outputs) == nccl.size, "Tensor list mismatch: one output is needed for each rank")
    nccl.meet("all_gather of unequal parts", outputs, also=inputs)
    for root, part in enumerate(outputs):
        data = packed(*inputs) if root == nccl.rank else transport.buffer(size_of(part))
        _expect(
            len(data) == size_of(part), "Tensor input and output of broadcast must have one size"
        )
        unpack(transport.broadcast(nccl.group, data, root), part)
    return outputs


@_method("_allgather_base", "all_gather_single")
@_method("allgather_into_tensor_coalesced", "all_gather_single_coalesced")
def all_gather_into(nccl: Communicator, outputs: Any, inputs: Any, opts: Any = None) -> Any:
    for output, tensor in zip(tensors_in(outputs), tensors_in(inputs)):
        _same_type(tensor, output)
        whole = output.numel() == tensor.numel() * nccl.size
        _expect(whole, "output tensor size must be equal to world_size times input tensor size")
        nccl.meet("all_gather", [tensor], also=[output])
        unpack(torch.cat(transport.gathered(nccl.group, packed(tensor))), output)
    return tensors_in(outputs)


@_method("gather", "gather_single")
def gather(nccl: Communicator, outputs: Any, inputs: Any, opts: Any = None) -> Any:
    nccl.meet(f"gather to {_root(opts)}", inputs := tensors_in(inputs))
    parts = transport.gathered(nccl.group, packed(*inputs))
    if nccl.rank == _root(opts):
        unpack(torch.cat(parts), *tensors_in(outputs))
    return tensors_in(outputs)


@_method("scatter")
def scatter(nccl: Communicator, outputs: Any, inputs: Any, opts: Any = None) -> Any:
    nccl.meet(f"scatter from {_root(opts)}", outputs := tensors_in(outputs))
    size, is_root = size_of(*outputs), nccl.rank == _root(opts)
    data = packed(*tensors_in(inputs)) if is_root else transport.buffer(size * nccl.size)
    _expect(len(data) == size * nccl.size, "All tensor operands must have one size")
    data = transport.broadcast(nccl.group, data, _root(opts))
    unpack(data[nccl.rank * size :][:size], *outputs)
    return outputs


@_method("reduce_scatter")
def reduce_scatter(nccl: Communicator, outputs: Any, inputs: Any, opts: Any = None) -> Any:
    outputs, inputs = tensors_in(outputs), tensors_in(inputs)
    nccl.meet("reduce_scatter", inputs, also=outputs)
    total = transport.reduced(nccl.group, inputs, _op(opts))
    unpack(total.split([size_of(part) for part in inputs])[nccl.rank], *outputs)
    return outputs


@_method("_reduce_scatter_base", "reduce_scatter_single")
@_method("reduce_scatter_tensor_coalesced", "reduce_scatter_single_coalesced")
def reduce_scatter_from(nccl: Communicator, outputs: Any, inputs: Any, opts: Any = None) -> Any:
    for output, tensor in zip(tensors_in(outputs), tensors_in(inputs)):
        _same_type(tensor, output)
        whole = tensor.numel() == output.numel() * nccl.size
        _expect(whole, "input tensor must be the same size as output size times world size")
        nccl.meet("reduce_scatter", [tensor], also=[output])
        total = transport.reduced(nccl.group, [tensor], _op(opts))
        unpack(total[nccl.rank * size_of(output) :][: size_of(output)], output)
    return tensors_in(outputs)


@_method("alltoall")
def all_to_all(nccl: Communicator, outputs: Any, inputs: Any, opts: Any = None) -> Any:
    _exchange(nccl, outputs, inputs, [*map(size_of, outputs)], [*map(size_of, inputs)])
    return outputs


@_method("alltoall_base", "all_to_all_single")
def all_to_all_single(
    nccl: Communicator, output: Any, tensor: Any, received: Any, sent: Any, opts: Any = None
) -> Any:
    def sizes(whole: Any, rows: Sequence[int]) -> list[int]:
        even = len(whole) % nccl.size == 0
        _expect(bool(rows) or even, "Tensor's dim 0 does not divide equally across group size")
        rows = rows or [len(whole) // nccl.size] * nccl.size
        _expect(sum(rows) == len(whole), "Split sizes doesn't match total dim 0 size")
        return [count * size_of(whole[:1]) for count in rows]

    _exchange(nccl, [output], [tensor], sizes(output, received), sizes(tensor, sent))
    return [output]


def _exchange(nccl: Communicator, outputs: Any, inputs: Any, received: Any, sent: Any) -> None:
    nccl.meet_to_exchange([*inputs, *outputs], sent, received)
    unpack(transport.exchanged(nccl.group, packed(*inputs), sent, received), *outputs)


@_method("barrier")
def barrier(nccl: Communicator, opts: Any = None, **timeout: Any) -> Any:
    nccl.meet("barrier", [])
    return []


def _same_type(tensor: Any, output: Any) -> None:
    if tensor.dtype != output.dtype:
        raise TypeError("output tensor must have the same type as input tensor")


def _expect(holds: bool, message: str) -> None:
    if not holds:
        raise ValueError(message)
