"""Give each process group that asks for NCCL a gloo one whose calls a communicator serves."""

from __future__ import annotations

import contextlib
import inspect
import weakref
from typing import Any, Iterator

import torch
import torch.distributed as dist

from ... import records
from ...calls import tensors_in
from ...hooks import wrap
from .. import devices
from ..devices import Device
from ..labels import HOST, where_is
from ..patching import in_cuda, returning
from . import hosts

_communicators: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_WATCHDOG_SECONDS = 600.0
_BUCKET_BYTES = 1 << 26


def patch() -> None:
    if not dist.is_available():
        return
    from . import backend, collectives, handles, splitting

    c10d, group = dist.distributed_c10d, dist.ProcessGroup
    dist.is_nccl_available = c10d.is_nccl_available = returning(True)
    if not hasattr(dist, "ProcessGroupNCCL"):
        dist.ProcessGroupNCCL = c10d.ProcessGroupNCCL = backend.Backend
    wrap(c10d, "_new_process_group_helper", _new_group)
    for name, method in collectives.METHODS.items():
        wrap(group, name, _serving(method))
    wrap(group, "monitored_barrier", _monitored_barrier)
    wrap(group, "_start_coalescing", _start_batch)
    wrap(group, "_end_coalescing", _end_batch)
    wrap(group, "set_timeout", _set_timeout)
    wrap(dist, "_broadcast_coalesced", _broadcast_coalesced)
    for name in ("name", "_get_backend_name"):
        wrap(group, name, lambda real, one: "nccl" if _device_types(one) else real(one))
    for name in ("get_backend", "_get_backend"):
        wrap(group, name, _backend)
    real_types = getattr(group, "_device_types", None)
    if real_types:  # from torch 2.1, by which objects find their way to a GPU
        group._device_types = property(lambda one: _device_types(one) or real_types.fget(one))
    wrap(torch._C, "_accelerator_synchronizeDevice", _synchronize)
    real_synchronize = torch.cuda.synchronize
    in_cuda(synchronize=lambda device=None: _synchronize(real_synchronize, device))
    handles.patch()
    splitting.patch()


def communicator(group: Any, given: Any = ()) -> Any:
    """Return a group's communicator, unless it has none or leaves these tensors to gloo."""
    nccl = _communicators.get(group)
    tensors = tensors_in(given) if nccl and nccl.takes_host else []
    return None if tensors and all(where_is(one) == HOST for one in tensors) else nccl


def _new_group(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    from .nccl import Communicator

    call = inspect.signature(real).bind(*args, **kwargs)
    asked, device = call.arguments["backend"], call.arguments.get("device_id")
    records.write("group", backend=str(asked))
    is_nccl = "nccl" in str(asked) or asked == "undefined"
    if is_nccl:
        if not devices.count():
            raise ValueError("ProcessGroupNCCL is only supported with GPUs, no GPUs found!")
        call.arguments["backend"] = dist.Backend("gloo")
        for name in ("pg_options", "backend_options", "device_id"):
            call.arguments.pop(name, None)
        if device is not None and device.index is None:
            raise ValueError(
                "init_process_group device_id parameter must be an accelerator with an index"
            )
    bound = devices.gpu_named(device) if is_nccl else None
    with _unwrapped() if is_nccl else contextlib.nullcontext():
        made = real(*call.args, **call.kwargs)
    group = made[0] if isinstance(made, tuple) else made
    if not isinstance(group, dist.ProcessGroup) or group in _communicators:
        return made  # this rank is no member, or torch has found a group with the same tag
    if "gloo" in str(call.arguments["backend"]):
        _outlive(group)
    if is_nccl:
        world, timeout = dist.distributed_c10d._world, call.arguments.get("timeout")
        takes_host = asked == "undefined" or "gloo" in str(asked)
        seconds = timeout.total_seconds() if timeout else _WATCHDOG_SECONDS
        _communicators[group] = Communicator(group, takes_host, seconds, bound)
        world.pg_map[group] = (asked, world.pg_map[group][1])
        getattr(world, "pg_backend_config", {})[group] = "cpu:gloo," * takes_host + "cuda:nccl"
        if bound is not None:
            group.bound_device_id = device
    return made


@contextlib.contextmanager
def _unwrapped() -> Iterator[None]:
    """Leave out the wrapper of TORCH_DISTRIBUTED_DEBUG=DETAIL. Around gloo, it crashes DDP."""
    level = dist.get_debug_level()
    dist.set_debug_level(dist.DebugLevel.INFO if level == dist.DebugLevel.DETAIL else level)
    try:
        yield
    finally:
        dist.set_debug_level(level)


def _outlive(group: Any) -> None:
    """Let gloo end after its group, through Python's handle, which gives up the GIL for that.

    Its threads may still have tensors to release, for which they need the GIL. A group holds on
    to that as it waits for them, and so both would hang.
    """
    try:
        gloo = group._get_backend(devices.CPU)
    except RuntimeError:  # as for "cuda:gloo"
        gloo = group._get_backend(Device("cuda"))
    weakref.finalize(group, returning(), gloo).atexit = False


def _device_types(group: Any) -> list[Any]:
    nccl = _communicators.get(group)
    return [Device("cuda")] if nccl and not nccl.takes_host else []


def _backend(real: Any, group: Any, /, device: Any) -> Any:
    from . import backend, rules

    nccl = _communicators.get(group)
    if nccl and device.type == "cuda":
        return backend.Backend(group, nccl)
    if nccl and not nccl.takes_host and device.type == "cpu":
        raise RuntimeError(rules.NO_HOST)
    return real(group, device)


def _serving(method: Any) -> Any:
    def serve(real: Any, group: Any, /, *args: Any, **kwargs: Any) -> Any:
        if nccl := communicator(group, args):
            return nccl.serve(method, args, kwargs)
        hosts.note(group)
        options: Any = kwargs.get("opts")
        if hasattr(options, "device_ids") and hasattr(options, "device"):  # of a barrier
            options.device = devices.CPU
        return real(group, *args, **kwargs)

    return serve


def _monitored_barrier(real: Any, group: Any, /, *args: Any, **kwargs: Any) -> Any:
    hosts.note(group)
    return real(group, *args, **kwargs)


def _start_batch(real: Any, group: Any, /, device: Any) -> None:
    if (nccl := communicator(group)) and device.type != "cpu":
        nccl.batch = []
    else:
        real(group, device)


def _end_batch(real: Any, group: Any, /, device: Any, *args: Any) -> Any:
    from .work import Work

    if not (nccl := communicator(group)) or device.type == "cpu":
        return real(group, device, *args)
    works, nccl.batch = nccl.batch or [], None
    for work in works:
        work.is_batched = False
    return Work([tensor for work in works for tensor in work.result()], parts=works)


def _set_timeout(real: Any, group: Any, /, timeout: Any) -> None:
    real(group, timeout)
    if nccl := communicator(group):
        nccl.timeout = timeout.total_seconds()


def _synchronize(real: Any, /, *args: Any) -> None:
    from .work import await_all

    real(*args)
    await_all()


def _broadcast_coalesced(real: Any, group: Any, tensors: Any, size: int, src: int = 0) -> None:
    """How DDP and FSDP send the first rank's weights, in buckets and whatever their layout."""
    from .collectives import spread
    from .transport import size_of

    if not (nccl := communicator(group, tensors)):
        real(group, tensors, size, src)
        return
    buckets: list[list[Any]] = []
    room = 0
    for tensor in tensors:
        if room <= 0:
            buckets.append([])
            room = _BUCKET_BYTES
        buckets[-1].append(tensor)
        room -= size_of(tensor)
    for bucket in buckets:
        nccl.serve(spread, (bucket, src), {}).complete()
