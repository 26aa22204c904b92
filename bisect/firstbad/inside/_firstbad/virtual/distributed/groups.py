"""Give each process group that asks for NCCL a gloo one that keeps NCCL's rules."""

from __future__ import annotations

import inspect
import weakref
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_flatten

from ...hooks import wrap
from .. import devices
from ..devices import Device
from ..labels import where_is
from ..patching import returning

_communicators: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_WATCHDOG_SECONDS = 600.0


def patch() -> None:
    if not dist.is_available():
        return
    from . import collectives

    c10d, group = dist.distributed_c10d, dist.ProcessGroup
    dist.is_nccl_available = c10d.is_nccl_available = returning(True)
    wrap(c10d, "_new_process_group_helper", _new_group)
    for name, method in collectives.METHODS.items():
        wrap(group, name, _serving(method))
    wrap(group, "send", _transferring(sends=True))
    wrap(group, "recv", _transferring(sends=False))
    wrap(group, "_start_coalescing", _start_batch)
    wrap(group, "_end_coalescing", _end_batch)
    wrap(dist, "_broadcast_coalesced", _broadcast_coalesced)
    wrap(group, "name", lambda real, one: "nccl" if _device_types(one) else real(one))
    real_types = getattr(group, "_device_types", None)
    if real_types:  # from torch 2.1, by which objects find their way to a GPU
        group._device_types = property(lambda one: _device_types(one) or real_types.fget(one))


def communicator(group: Any, tensors: Any = ()) -> Any:
    """Return a group's communicator, unless it has none or leaves these tensors to gloo."""
    nccl = _communicators.get(group)
    if nccl and nccl.takes_host:
        given = [one for one in tree_flatten(tensors)[0] if isinstance(one, torch.Tensor)]
        if given and all(where_is(one) < 0 for one in given):
            return None
    return nccl


def _new_group(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    from .nccl import Communicator

    call = inspect.signature(real).bind(*args, **kwargs)
    asked = call.arguments["backend"]
    if "nccl" not in str(asked) and asked != "undefined":
        return real(*args, **kwargs)
    if not devices.count():
        raise ValueError("ProcessGroupNCCL is only supported with GPUs, no GPUs found!")
    call.arguments["backend"] = dist.Backend("gloo")
    for name in ("pg_options", "backend_options", "device_id"):
        call.arguments.pop(name, None)
    made = real(*call.args, **call.kwargs)
    group = made[0] if isinstance(made, tuple) else made
    if isinstance(group, dist.ProcessGroup):  # else this rank is no member
        world, timeout = dist.distributed_c10d._world, call.arguments.get("timeout")
        takes_host = asked == "undefined" or "gloo" in str(asked)
        seconds = timeout.total_seconds() if timeout else _WATCHDOG_SECONDS
        _communicators[group] = Communicator(group, takes_host, seconds)
        world.pg_map[group] = (asked, world.pg_map[group][1])
        getattr(world, "pg_backend_config", {})[group] = "cpu:gloo," * takes_host + "cuda:nccl"
    return made


def _device_types(group: Any) -> list[Any]:
    nccl = _communicators.get(group)
    return [Device("cuda")] if nccl and not nccl.takes_host else []


def _serving(method: Any) -> Any:
    def serve(real: Any, group: Any, /, *args: Any, **kwargs: Any) -> Any:
        from . import transport

        if not (nccl := communicator(group, args)):
            return _on_gloo(real, group, args, kwargs)
        with transport.own_work():
            return _finished(method(nccl, *args, **kwargs))

    return serve


def _on_gloo(real: Any, group: Any, args: Any, kwargs: Any) -> Any:
    options = kwargs.get("opts")
    if hasattr(options, "device_ids") and hasattr(options, "device"):  # of a barrier
        options.device = devices.CPU
    return real(group, *args, **kwargs)


def _finished(result: Any) -> Any:
    future = torch.futures.Future()
    future.set_result(result)
    return torch._C._distributed_c10d._create_work_from_future(future)


class _Batch(list):  # type: ignore[type-arg]
    def wait(self, timeout: Any = None) -> bool:
        return all(transfer.wait() for transfer in self)

    def __bool__(self) -> bool:
        return True


def _transferring(sends: bool) -> Any:
    from .nccl import Transfer

    def transfer(real: Any, group: Any, tensors: Any, peer: int, tag: int) -> Any:
        if not (nccl := communicator(group, tensors)):
            return real(group, tensors, peer, tag)
        started = Transfer(nccl, sends, tensors, peer)
        if nccl.batch is not None:
            nccl.batch.append(started)
        return started

    return transfer


def _start_batch(real: Any, group: Any, /, *args: Any) -> None:
    if nccl := communicator(group):
        nccl.batch = _Batch()
    else:
        real(group, *args)


def _end_batch(real: Any, group: Any, /, *args: Any) -> Any:
    if not (nccl := communicator(group)):
        return real(group, *args)
    batch, nccl.batch = nccl.batch, None
    return batch


def _broadcast_coalesced(real: Any, group: Any, tensors: Any, size: int, src: int = 0) -> None:
    """How DDP and FSDP send the first rank's weights."""
    if not communicator(group, tensors):
        real(group, tensors, size, src)
    elif tensors:
        group.broadcast(list(tensors), src)
