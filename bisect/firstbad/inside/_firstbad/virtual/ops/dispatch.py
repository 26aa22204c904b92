"""The dispatch mode: check where each operator's inputs are, run it, and label its results."""

from __future__ import annotations

import atexit
import functools
import math
import threading
from typing import Any, Iterator

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ...hooks import wrap
from ...records import totals
from .. import devices, labels, memory
from ..api import generators
from ..devices import CPU, thread
from ..distributed import operators
from ..labels import ANY, HOST, label_of, storage_of
from ..patching import has_kernel
from . import kernels, mixing
from .mixing import Given

Tensor = torch.Tensor
_SYMBOLIC = ("FakeTensor", "FunctionalTensor")
_HOST_RESULT = {"_pack_padded_sequence": 1}


class _Operator:
    """What is looked up once for each operator."""

    def __init__(self, op: Any) -> None:
        self.namespace, _, self.name = op._schema.name.partition("::")
        arguments = op._schema.arguments
        self.arguments = [argument.name for argument in arguments]
        self.writes_first = bool(arguments and getattr(arguments[0].alias_info, "is_write", False))
        self.is_random = torch.Tag.nondeterministic_seeded in op.tags
        has_parts = has_kernel(op, "CompositeImplicitAutograd")
        self.is_composite = has_parts and not has_kernel(op, "CPU")
        self.is_listwise = self.name.startswith(("_foreach_", "_fused_", "_amp_foreach_"))


_operator = functools.lru_cache(maxsize=None)(_Operator)


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True


_MODE = _Mode()


def _dispatch(mode: Any, op: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
    kwargs = kwargs or {}
    if thread.unwatched or not hasattr(op, "_schema"):
        return op(*args, **kwargs)
    if kinds and any(_has_own_dispatch(kind) for kind in kinds):
        return NotImplemented  # it runs operators on its inner tensors, which come here
    if devices.is_faking():
        return op(*args, **kwargs)
    about = _operator(op)
    if "c10d" in about.namespace or about.namespace == "_dtensor":
        return operators.collective(op, about.name, args, kwargs)
    if about.is_composite:  # it comes whole in inference mode, and otherwise in parts
        return _in_mode(op._op_dk, torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
    totals["operators"] += 1
    given = list(_tensors(about.arguments, args, kwargs))
    places = {where for _, _, where in given}
    where = max(places, default=ANY)
    if len(places - {ANY}) > 1 and about.namespace == "aten" and about.name not in mixing.FREE:
        if about.is_listwise:
            _check_each(op, about, args)
        else:
            mixing.check(op, about.name, given, about.writes_first)
    if given and about.name in mixing.FREE and given[0][2] != ANY:
        where = given[0][2]
    if kwargs.get("device") is not None:
        where, kwargs = _told(kwargs, where, args)
    if about.name == "lift_fresh":  # of data from Python
        where = max(where, HOST)
    result = _run(op, about, where, args, kwargs)
    _label(result, about, where, args)
    if where != ANY:
        thread.last_place = where
    elif isinstance(result, Tensor) and torch._C._current_graph_task_id() >= 0:
        labels.guess(storage_of(result), thread.last_place)  # a gradient of zeros, say
    return result


def _in_mode(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    _enter()
    try:
        return function(*args, **kwargs)
    finally:
        _leave()


def _run(op: Any, about: _Operator, where: int, args: Any, kwargs: Any) -> Any:
    run = functools.partial(kernels.run if where >= 0 else _call, op, args, kwargs)
    if not about.is_random:
        return run()
    generator = {**dict(zip(about.arguments, args)), **kwargs}.get("generator")
    return generators.draw(run, where if where >= 0 else None, generator)


def _call(op: Any, args: Any, kwargs: Any) -> Any:
    return op(*args, **kwargs)


def _has_own_dispatch(kind: type) -> bool:
    own = kind.__torch_dispatch__ is not Tensor.__torch_dispatch__  # type: ignore[attr-defined]
    return own and kind.__name__ not in _SYMBOLIC


def _tensors(names: list[str], args: Any, kwargs: Any) -> Iterator[Given]:
    for name, value in (*zip(names, args), *kwargs.items()):
        for one in value if isinstance(value, (list, tuple)) else (value,):
            if isinstance(one, Tensor) and (storage := storage_of(one)) is not None:
                label = label_of(storage)
                if label is None:  # so that a view of it is not taken for a new tensor
                    labels.put(storage, HOST)
                yield name, one, label.where if label else HOST


def _told(kwargs: Any, where: int, args: Any) -> tuple[int, Any]:
    """Read the device that an operator is to make its result on."""
    device = kwargs["device"]
    if device.type == "cuda":
        where = devices.gpu_or_current(device)
    elif device.type != "cpu":
        return where, kwargs
    elif device.index is not None:
        where = device.index - 1
    size = args[0] if args and isinstance(args[0], (list, tuple)) else ()
    if where >= 0 and size and all(type(length) is int for length in size):
        # Before the host's memory is asked for it.
        dtype = kwargs.get("dtype") or torch.get_default_dtype()
        memory.check_room(where, math.prod(size) * _width(dtype))
    unpinned = {"pin_memory": None} if kwargs.get("pin_memory") else {}
    return where, {**kwargs, "device": CPU, **unpinned}


@functools.lru_cache(maxsize=None)
def _width(dtype: Any) -> int:
    return int(torch.empty((), dtype=dtype, device="meta").element_size())


def _check_each(op: Any, about: _Operator, args: Any) -> None:
    """Lists may span devices, since CUDA then takes their elements one by one."""
    if about.name.startswith("_foreach_"):
        for row in zip(*(value for value in args if isinstance(value, (list, tuple)))):
            given = list(_tensors(["self"], [row], {}))
            mixing.check(torch.ops.aten.add.Tensor, "add", given, about.writes_first)


def _label(result: Any, about: _Operator, where: int, args: Any) -> None:
    if isinstance(result, Tensor):
        labels.settle(storage_of(result), where)
    elif about.is_listwise and isinstance(result, list):
        for made, source in zip(result, args[0]):
            labels.settle(storage_of(made), labels.where_is(source))
    elif isinstance(result, (list, tuple)):
        for at, one in enumerate(result):
            _label(one, about, HOST if _HOST_RESULT.get(about.name) == at else where, args)
    elif about.is_listwise and about.writes_first and where >= 0:
        for one in args[0]:
            labels.settle(storage_of(one), where)


def patch() -> None:
    # Set afterwards, or torch wraps it in a way that imports dynamo, which takes a second.
    _Mode.__torch_dispatch__ = _dispatch
    _enter()
    wrap(threading.Thread, "_bootstrap_inner", _in_mode)  # each has its own stack of modes
    atexit.register(_leave)


def _enter() -> None:
    torch._C._push_on_torch_dispatch_stack(_MODE)


def _leave() -> None:
    """Take the mode off, or C++ would release it after its thread has lost Python."""
    depth = torch._C._len_torch_dispatch_stack()
    if depth and isinstance(torch._C._get_dispatch_stack_at(depth - 1), _Mode):
        torch.utils._python_dispatch._pop_mode()
