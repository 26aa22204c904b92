"""Note each collective that Python starts, and change nothing about it."""

from __future__ import annotations

from typing import Any

from .. import calls
from ..hooks import wrap

# A method of `ProcessGroup`: its name, the argument that it sends, and whether every rank's must
# have as many elements.
_METHODS = {
    "allreduce": ("all_reduce", 0, True),
    "allreduce_coalesced": ("all_reduce", 0, True),
    "reduce": ("reduce", 0, True),
    "broadcast": ("broadcast", 0, True),
    "allgather": ("all_gather", 1, False),
    "_allgather_base": ("all_gather", 1, True),
    "all_gather_single": ("all_gather", 1, True),
    "reduce_scatter": ("reduce_scatter", 1, True),
    "_reduce_scatter_base": ("reduce_scatter", 1, True),
    "reduce_scatter_single": ("reduce_scatter", 1, True),
    "gather": ("gather", 1, True),
    "scatter": ("scatter", 0, True),
    "alltoall": ("all_to_all", 1, False),
    "alltoall_base": ("all_to_all", 1, False),
    "all_to_all_single": ("all_to_all", 1, False),
    "barrier": ("barrier", 9, False),
    "send": ("send", 0, False),
    "recv": ("recv", 0, False),
}


def watch(dist: Any) -> None:
    for method in _METHODS:
        wrap(dist.ProcessGroup, method, _noting(dist, method))

    def before_backward(real: Any, /, *args: Any) -> Any:
        """DDP's own collectives start in C++, where only this much of them shows."""
        name = "DDP's all_reduce in the backward pass that follows"
        calls.note("ddp", _rank(dist), name=name, what="", agreed=None)
        return real(*args)

    wrap(getattr(dist, "Reducer", None), "prepare_for_backward", before_backward)


def _noting(dist: Any, method: str) -> Any:
    name, sent, is_even = _METHODS[method]

    def note(real: Any, group: Any, /, *args: Any, **kwargs: Any) -> Any:
        tensors = calls.tensors_in(args[sent : sent + 1])
        count = sum(tensor.numel() for tensor in tensors)
        agreed: Any = [name, count] if is_even else [name]
        if method == "allgather":  # its parts may differ, but all ranks expect the same ones
            agreed.append(sum(one.numel() for one in calls.tensors_in(args[:1])) // group.size())
        # Every rank gives a group the same name. One without a name cannot be compared.
        world = getattr(dist.distributed_c10d, "_world", None)  # from torch 2.0
        channel = world.pg_names.get(group) if world else None
        if channel is None or name in ("send", "recv"):
            channel, agreed = name, None
        calls.note(channel, _rank(dist), name=name, what=calls.contents(tensors), agreed=agreed)
        return real(group, *args, **kwargs)

    return note


def _rank(dist: Any) -> int:
    return int(dist.get_rank()) if dist.is_initialized() else 0
