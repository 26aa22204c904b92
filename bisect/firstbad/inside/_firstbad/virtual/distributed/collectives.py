"""NCCL's calls, as methods of a process group: what each sends, and where that goes."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import torch.distributed as dist

from ...calls import tensors_in
from . import rules
from .nccl import Communicator
from .reductions import contribution, reducer
from .rules import contiguous, expect
from .transport import packed, size_of
from .work import Work

_Method = Callable[..., Work]

METHODS: dict[str, _Method] = {}
"""By their names in `ProcessGroup`. Each takes the communicator first."""


def _method(*names: str) -> Callable[[_Method], _Method]:
    def register(function: _Method) -> _Method:
        METHODS.update(dict.fromkeys(names, function))
        return function

    return register


def _op(rest: Sequence[Any], named: Any) -> Any:
    """Find the reduction, which comes in the options or by itself."""
    given = (getattr(one, "reduceOp", one) for one in (*rest, *named.values()))
    kinds = dist.ReduceOp, dist.ReduceOp.RedOpType
    return next((one for one in given if type(one) in kinds), dist.ReduceOp.SUM)


def _root(nccl: Communicator, rest: Sequence[Any], named: Any) -> int:
    given = (getattr(one, "rootRank", one) for one in (*rest, *named.values()))
    root = next((one for one in given if type(one) is int), 0)
    expect(0 <= root < nccl.size, f"invalid root rank: {root}")
    return root


def _from_all(nccl: Communicator, size: int) -> dict[int, int]:
    return dict.fromkeys(range(nccl.size), size)


def _together(works: Sequence[Work]) -> Work:
    if len(works) == 1:
        return works[0]
    whole = Work([tensor for work in works for tensor in work.result()], parts=works)
    whole.stream = works[0].stream if works else None
    return whole


def reduce_all(nccl: Communicator, tensor: Any, op: Any, name: str = "all_reduce") -> Work:
    fold, sent = reducer(op, tensor.dtype), nccl.to_all(contribution(op, tensor))
    return nccl.collective(name, [tensor], [tensor], sent, _from_all(nccl, size_of(tensor)), fold)


def spread(nccl: Communicator, tensors: Any, root: int, name: str = "broadcast") -> Work:
    sent = nccl.to_all(packed(*tensors)) if nccl.rank == root else {}
    expected = {} if sent else {root: size_of(*tensors)}
    return nccl.collective(f"{name} from {root}", tensors, tensors, sent, expected)


def gather_all(nccl: Communicator, outputs: Any, tensor: Any, name: str = "all_gather") -> Work:
    expected = _from_all(nccl, size_of(tensor))
    return nccl.collective(name, [tensor], outputs, nccl.to_all(packed(tensor)), expected)


@_method("allreduce")
def all_reduce(nccl: Communicator, tensors: Any, *rest: Any, **named: Any) -> Work:
    contiguous(*tensors_in(tensors))
    return _together([reduce_all(nccl, one, _op(rest, named)) for one in tensors_in(tensors)])


@_method("allreduce_coalesced")
def all_reduce_several(nccl: Communicator, tensors: Any, *rest: Any, **named: Any) -> Work:
    expect(tensors, "Tensor list must be nonempty")
    rules.contiguous_if_rewritten(*tensors)
    expect(all(map(rules.is_dense, tensors)), "Tensors must be non-overlapping and dense")
    return _together([reduce_all(nccl, one, _op(rest, named)) for one in tensors])


@_method("reduce")
def reduce(nccl: Communicator, tensors: Any, *rest: Any, **named: Any) -> Work:
    [tensor], root, op = tensors_in(tensors), _root(nccl, rest, named), _op(rest, named)
    contiguous(tensor)
    fold, sent = reducer(op, tensor.dtype), {root: contribution(op, tensor)}
    expected = _from_all(nccl, size_of(tensor)) if nccl.rank == root else {}
    return nccl.collective(f"reduce to {root}", [tensor], [tensor], sent, expected, fold)


@_method("broadcast")
def broadcast(nccl: Communicator, tensors: Any, *rest: Any, **named: Any) -> Work:
    contiguous(*tensors_in(tensors))
    return spread(nccl, tensors_in(tensors), _root(nccl, rest, named))


@_method("allgather")
def all_gather(nccl: Communicator, outputs: Any, inputs: Any, *rest: Any, **named: Any) -> Work:
    outputs, [tensor] = tensors_in(outputs), tensors_in(inputs)
    contiguous(tensor)
    said = "Tensor list input to scatter/gather must match number of collective participants"
    expect(len(outputs) == nccl.size, said, RuntimeError)
    _same_type(tensor, outputs[0])
    said = "Tensor input and output of _broadcast_oop must have the same number of elements "
    expect(tensor.numel() == outputs[nccl.rank].numel(), said)
    if len({part.numel() for part in outputs}) == 1:
        return gather_all(nccl, outputs, tensor)
    sent, expected = nccl.to_all(packed(tensor)), dict(enumerate(map(size_of, outputs)))
    return nccl.collective(
        "all_gather of unequal parts", outputs, outputs, sent, expected, None, True
    )


@_method("_allgather_base", "all_gather_single")
def all_gather_into(nccl: Communicator, output: Any, tensor: Any, *rest: Any, **named: Any) -> Work:
    contiguous(tensor, output)
    return all_gather_several(nccl, [output], [tensor])


@_method("allgather_into_tensor_coalesced", "all_gather_single_coalesced")
def all_gather_several(nccl: Communicator, outputs: Any, inputs: Any, *rest: Any, **_: Any) -> Work:
    rules.contiguous_if_rewritten(*inputs, *outputs)
    for output, tensor in zip(outputs, inputs):
        _same_type(tensor, output)
        whole = output.numel() == tensor.numel() * nccl.size
        expect(whole, "output tensor size must be equal to world_size times input tensor size")
    return _together([gather_all(nccl, [output], one) for output, one in zip(outputs, inputs)])


@_method("gather", "gather_single", "gather_into_tensor")
def gather(nccl: Communicator, outputs: Any, inputs: Any, *rest: Any, **named: Any) -> Work:
    [tensor], root = tensors_in(inputs), _root(nccl, rest, named)
    outputs = tensors_in(outputs) if nccl.rank == root else []
    rules.contiguous_if_rewritten(tensor, *outputs)
    if outputs:
        _check_parts("gather", "output", outputs, tensor, nccl.size)
    expected = _from_all(nccl, size_of(tensor)) if outputs else {}
    return nccl.collective(f"gather to {root}", [tensor], outputs, {root: packed(tensor)}, expected)


@_method("scatter")
def scatter(nccl: Communicator, outputs: Any, inputs: Any, *rest: Any, **named: Any) -> Work:
    [output], root = tensors_in(outputs), _root(nccl, rest, named)
    inputs = tensors_in(inputs) if nccl.rank == root else []
    rules.contiguous_if_rewritten(output, *inputs)
    if nccl.rank == root:
        _check_parts("scatter", "input", inputs, output, nccl.size)
    sent, expected = dict(enumerate(map(packed, inputs))), {root: size_of(output)}
    return nccl.collective(f"scatter from {root}", [output], [output], sent, expected)


@_method("reduce_scatter")
def reduce_scatter(nccl: Communicator, outputs: Any, inputs: Any, *rest: Any, **named: Any) -> Work:
    [output], inputs = tensors_in(outputs), tensors_in(inputs)
    contiguous(output)
    rules.contiguous_if_rewritten(*inputs)
    said = "Tensor list input to scatter/gather must match number of collective participants"
    expect(len(inputs) == nccl.size, said, RuntimeError)
    said = "Tensor input and output of _reduce_oop must have the same number of elements "
    expect(output.numel() == inputs[nccl.rank].numel(), said)
    parts = [part.to(output.dtype) for part in inputs]
    return _reduce_parts(nccl, output, parts, _op(rest, named))


@_method("_reduce_scatter_base", "reduce_scatter_single")
@_method("reduce_scatter_tensor_coalesced", "reduce_scatter_single_coalesced")
def reduce_scatter_from(
    nccl: Communicator, outputs: Any, inputs: Any, *rest: Any, **named: Any
) -> Work:
    rules.contiguous_if_rewritten(*tensors_in([outputs, inputs]))
    works = []
    for output, tensor in zip(tensors_in(outputs), tensors_in(inputs)):
        said = "input tensor must be the same type as the output tensor."
        expect(tensor.dtype == output.dtype, said, TypeError)
        whole = tensor.numel() == output.numel() * nccl.size
        expect(whole, "input tensor must be the same size as output size times world size")
        parts = tensor.reshape(nccl.size, output.numel()).unbind()
        works.append(_reduce_parts(nccl, output, parts, _op(rest, named)))
    return _together(works)


def _reduce_parts(nccl: Communicator, output: Any, parts: Any, op: Any) -> Work:
    fold, expected = reducer(op, output.dtype), _from_all(nccl, size_of(output))
    sent = {peer: contribution(op, part) for peer, part in enumerate(parts)}
    is_uneven = len({part.numel() for part in parts}) > 1
    name = "reduce_scatter of unequal parts" if is_uneven else "reduce_scatter"
    return nccl.collective(name, parts, [output], sent, expected, fold, is_uneven)


@_method("alltoall")
def all_to_all(nccl: Communicator, outputs: Any, inputs: Any, *rest: Any, **named: Any) -> Work:
    said = "Number of tensor splits not equal to group size"
    expect(len(inputs) == len(outputs) == nccl.size, said, RuntimeError)
    rules.exchangeable(*outputs, *inputs)
    return _exchange(nccl, outputs, [*map(packed, inputs)], [*map(size_of, outputs)])


@_method("alltoall_base", "all_to_all_single")
def all_to_all_single(
    nccl: Communicator, output: Any, tensor: Any, received: Any, sent: Any, *rest: Any, **_: Any
) -> Work:
    def sizes(whole: Any, rows: Sequence[int]) -> list[int]:
        if not (received or sent) and not whole.numel() % nccl.size:  # NCCL counts elements
            return [size_of(whole) // nccl.size] * nccl.size
        said = "Tensor's dim 0 does not divide equally across group size"
        expect(rows or not len(whole) % nccl.size, said, RuntimeError)
        rows = rows or [len(whole) // nccl.size] * nccl.size
        said = "Number of tensor splits not equal to group size"
        expect(len(rows) == nccl.size, said, RuntimeError)
        expect(sum(rows) == len(whole), "Split sizes doesn't match total dim 0 size", RuntimeError)
        return [count * size_of(whole[:1]) for count in rows]

    rules.exchangeable(output, tensor)
    rows = packed(tensor).split(sizes(tensor, sent))
    return _exchange(nccl, [output], rows, sizes(output, received))


def _exchange(nccl: Communicator, outputs: Any, rows: Any, sizes: Sequence[int]) -> Work:
    said = "NCCL error: invalid usage. A rank must receive from itself what it sends to itself"
    expect(len(rows[nccl.rank]) == sizes[nccl.rank], said, rules.BackendError)
    sent, expected = dict(enumerate(rows)), dict(enumerate(sizes))
    return nccl.collective("all_to_all", [], outputs, sent, expected, None, True)


@_method("barrier")
def barrier(nccl: Communicator, *rest: Any, **named: Any) -> Work:
    return nccl.collective("barrier", [], [], {}, {})


@_method("send")
def send(nccl: Communicator, tensors: Any, peer: int, *rest: Any, **named: Any) -> Work:
    rules.transferable(tensors[0])
    return nccl.transfer(True, tensors[0], peer)


@_method("recv")
def receive(nccl: Communicator, tensors: Any, peer: int, *rest: Any, **named: Any) -> Work:
    rules.transferable(tensors[0])
    return nccl.transfer(False, tensors[0], peer)


@_method("recv_anysource")
def receive_from_any(nccl: Communicator, *rest: Any, **named: Any) -> Work:
    raise rules.unsupported("recvAnysource")


@_method("allgather_coalesced")
def all_gather_lists(nccl: Communicator, outputs: Any, inputs: Any, *rest: Any, **_: Any) -> Work:
    """`outputs` has a list for each rank."""
    if not rules.IS_REWRITTEN:
        raise rules.unsupported("allgather_coalesced")
    return _together([all_gather(nccl, parts, one) for parts, one in zip(zip(*outputs), inputs)])


def _same_type(tensor: Any, output: Any) -> None:
    said = "output tensor must have the same type as input tensor"
    expect(tensor.dtype == output.dtype, said, TypeError)


def _check_parts(name: str, side: str, parts: Any, like: Any, count: int) -> None:
    """Check the root's list, or its one tensor that holds all the parts."""
    start = f"ProcessGroupNCCL::{name}:"
    if len(parts) == 1 and size_of(*parts) == size_of(like) * count:
        return
    said = f"{start} Incorrect {side} list size {len(parts)}. {side.title()} list size should be"
    expect(len(parts) == count, f"{said} {count}, same as size of the process group.")
    for at, part in enumerate(parts):
        sizes = [", ".join(map(str, one.shape)) for one in (like, part)]
        said = "{} invalid tensor size at index {} (expected ({}), got ({}))"
        expect(part.numel() == like.numel(), said.format(start, at, *sizes))
        expect(part.dtype == like.dtype, f"{start} invalid tensor type at index {at}")
