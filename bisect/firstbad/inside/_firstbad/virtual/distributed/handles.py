"""Pass groups and works between Python and DDP's C++ code, also in a torch that cannot box them.

There an operator's group is that of the reducer which was last at work, and its work is that of a
broadcast in a group of one.
"""

from __future__ import annotations

import weakref
from typing import Any, ClassVar

import torch
import torch.distributed as dist

from ...hooks import wrap
from .. import devices, gaps

_CAN_BOX = hasattr(dist.ProcessGroup, "unbox") and hasattr(dist.Work, "boxed")
_STARTS_COLLECTIVES = ("_rebuild_buckets", "_run_comm_hook", "_run_allreduce_hook")


class _Unboxed:
    groups: ClassVar[Any] = weakref.WeakKeyDictionary()
    """A weak reference to each reducer's."""
    latest: Any = None
    prepared: ClassVar[set[tuple[int, ...]]] = set()
    """The members of the groups whose reducers await a backward pass."""
    lone: Any = None
    is_asking = False


def patch() -> None:
    wrap(dist.Reducer, "_set_forward_pass_work_handle", _with_native_work)
    if not _CAN_BOX:
        wrap(dist, "_verify_params_across_processes", _verify)
        wrap(dist.Reducer, "__init__", _make_reducer)
        wrap(dist.Reducer, "prepare_for_backward", _prepare)
        for name in _STARTS_COLLECTIVES:
            wrap(dist.Reducer, name, _at_work)


def group_of(boxed: Any) -> Any:
    if _CAN_BOX:
        return dist.ProcessGroup.unbox(boxed)
    if _Unboxed.is_asking:
        _Unboxed.lone = boxed
        return None
    if torch._C._current_graph_task_id() >= 0:
        prepared, _Unboxed.prepared = _Unboxed.prepared, set()
        if len(prepared) > 1:
            gaps.refuse("One backward pass through DDP in several groups, under this old torch")
    return _Unboxed.latest and _Unboxed.latest()


def boxed(work: Any) -> Any:
    if _CAN_BOX:
        return work.boxed()
    work.complete()
    return torch.ops.c10d.broadcast_(work.result(), _Unboxed.lone, 0, 0, -1)[1]


def _with_native_work(real: Any, reducer: Any, work: Any, /, *args: Any) -> None:
    real(reducer, work.native() if hasattr(work, "native") else work, *args)


def _verify(real: Any, group: Any, /, *args: Any) -> None:
    """DDP begins with this."""
    if _Unboxed.lone is None:
        store, kind = dist.HashStore(), dist.ProcessGroup
        lone = kind(store, 0, 1, kind.Options(backend="gloo"))
        gloo = dist.distributed_c10d.ProcessGroupGloo(store, 0, 1)
        lone._register_backend(devices.CPU, kind.BackendType.GLOO, gloo)
        _Unboxed.is_asking = True
        lone.allreduce([torch.zeros(1, device="cpu")]).wait()
        _Unboxed.is_asking = False
    _Unboxed.latest = weakref.ref(group)
    real(group, *args)


def _make_reducer(real: Any, reducer: Any, /, *args: Any, **kwargs: Any) -> None:
    real(reducer, *args, **kwargs)
    group = next(one for one in (*args, *kwargs.values()) if isinstance(one, dist.ProcessGroup))
    _Unboxed.groups[reducer] = weakref.ref(group)


def _at_work(real: Any, reducer: Any, /, *args: Any) -> Any:
    _Unboxed.latest = _Unboxed.groups[reducer]
    return real(reducer, *args)


def _prepare(real: Any, reducer: Any, /, *args: Any) -> None:
    _at_work(real, reducer, *args)
    _Unboxed.prepared.add(tuple(dist.distributed_c10d._world.pg_group_ranks[_Unboxed.latest()]))
