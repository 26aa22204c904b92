"""The dispatch mode: check where each operator's inputs are, run it, and label its results."""

from __future__ import annotations

import atexit
import functools
import math
import threading
from typing import Any, Iterator

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from ...hooks import wrap
from ...records import totals
from .. import devices, gaps, labels, memory
from ..api import generators
from ..devices import CPU, thread
from ..distributed import operators
from ..labels import ANY, HOST, Label, label_of, storage_of
from ..patching import VERSION, by_name
from . import composites, gradients, kernels, mixing, refusals
from .mixing import Given
from .operator import ANY_DEVICE, Operator, operator

Tensor = torch.Tensor
_SYMBOLIC = ("FakeTensor", "FunctionalTensor")
_ADOPTING = ("lift_fresh", "set_")
"""These take data that no operator made, which is on the host unless its label says otherwise."""
_HOST_RESULT = {"_pack_padded_sequence": 1}


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True


_MODE = _Mode()


def _dispatch(mode: Any, op: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
    kwargs = kwargs or {}
    try:
        if thread.unwatched:
            return op(*args, **kwargs)
        if kinds and any(_has_own_dispatch(kind) for kind in kinds):
            return NotImplemented  # it runs operators on its inner tensors, which come here
        if devices.is_faking():
            return op(*args, **kwargs)
        if not hasattr(op, "_schema"):
            return _higher_order(op, mode, *args, **kwargs)
        about = operator(op)
        if about.is_collective:
            return operators.collective(op, about.name, args, kwargs)
        if about.is_composite:  # it comes whole in inference mode, and otherwise in parts
            return _in_mode(composites.kernel_of(op), *args, **kwargs)
        where, is_empty = _place(about, args, kwargs)
        if kwargs.get("device") is not None:
            where, kwargs = _told(kwargs, where, args)
        if is_empty:
            refusals.check_allocated(about, args, kwargs)
        return _run_and_label(about, where, args, kwargs)
    except Exception as error:
        gaps.look_at(error)  # `x + y` would swallow a TypeError
        raise


def _run_and_label(about: Operator, where: int, args: Any, kwargs: Any) -> Any:
    totals["operators"] += 1
    result = _run(about, where, args, kwargs)
    _label(result, about, where, args)
    if where != ANY:
        thread.last_place = where
    elif isinstance(result, Tensor) and torch._C._current_graph_task_id() >= 0:
        labels.guess(storage_of(result), thread.last_place)  # a gradient of zeros, say
    return result


def _place(about: Operator, args: Any, kwargs: Any) -> tuple[int, bool]:
    """Say where an operator runs, and whether an input on a GPU has no bytes."""
    found: list[Label] = []
    _find_labels((*args, *kwargs.values()) if kwargs else args, found)
    where, is_mixed, is_empty = ANY, False, False
    for label in found:
        if label.where != where and label.where != ANY:
            where, is_mixed = max(where, label.where), where != ANY
        is_empty = is_empty or (label.counted and not label.size)
    if is_mixed and about.name in mixing.FREE:
        where = where if found[0].where == ANY else found[0].where
        gradients.send_home(args[1:2] if about.name == "copy_" else ())
    elif is_mixed and about.is_listwise:
        _check_each(about, args)
    elif is_mixed and about.namespace == "aten":
        given = list(_tensors(about.arguments, args, kwargs))
        mixing.check(about.op, about.name, given, about.writes_first)
        where = found[0].where if about.name in mixing.INDEXING and found[0].where != ANY else where
    return max(where, HOST) if about.name in _ADOPTING else where, is_empty


def _find_labels(values: Any, found: list[Label]) -> None:
    for value in values:
        if isinstance(value, Tensor):
            if (storage := storage_of(value)) is not None:
                # One that has none gets one, so that a view of it is not taken for a new tensor.
                found.append(label_of(storage) or labels.put(storage, HOST))
        elif isinstance(value, (list, tuple)) and value and type(value[0]) is not int:
            _find_labels(value, found)


def _higher_order(op: Any, mode: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Such as `cond` and `flex_attention`, which run their parts outside all dispatch modes."""
    found: list[Label] = []
    _find_labels((*args, *kwargs.values()), found)
    result = op(*args, **kwargs)
    for one in tree_flatten(result)[0]:
        if isinstance(one, Tensor):
            labels.settle(storage_of(one), max((label.where for label in found), default=HOST))
    return result


def _with_our_rule(real: Any, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """To torch 2.7, each higher-order operator needs a rule for each mode."""
    rules = op.python_key_table if hasattr(op, "python_key_table") else op.python_key_mode_table
    rules.setdefault(_Mode, functools.partial(_higher_order, op))
    return real(op, *args, **kwargs)


def _in_mode(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    _enter()
    try:
        return function(*args, **kwargs)
    finally:
        _leave()


def _run(about: Operator, where: int, args: Any, kwargs: Any) -> Any:
    op = about.op
    if about.is_for_any_device and where >= 0:
        return _in_mode(op._op_dk, getattr(torch._C.DispatchKey, ANY_DEVICE), *args, **kwargs)
    if not about.is_random:
        return kernels.run(about, args, kwargs) if where >= 0 else op(*args, **kwargs)
    generator = by_name(op, args, kwargs).get("generator")
    if where < 0:
        return generators.draw(lambda: op(*args, **kwargs), None, generator)
    return generators.draw(lambda: kernels.run(about, args, kwargs), where, generator)


def _has_own_dispatch(kind: type) -> bool:
    own = kind.__torch_dispatch__ is not Tensor.__torch_dispatch__  # type: ignore[attr-defined]
    return own and kind.__name__ not in _SYMBOLIC


def _tensors(names: list[str], args: Any, kwargs: Any) -> Iterator[Given]:
    for name, value in (*zip(names, args), *kwargs.items()):
        for one in value if isinstance(value, (list, tuple)) else (value,):
            if isinstance(one, Tensor) and (label := label_of(storage_of(one))):
                yield name, one, label.where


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


def _check_each(about: Operator, args: Any) -> None:
    """Lists may span devices, since CUDA then takes their elements one by one."""
    if about.name.startswith("_foreach_"):
        for row in zip(*(value for value in args if isinstance(value, (list, tuple)))):
            given = list(_tensors(["self"], [row], {}))
            mixing.check(torch.ops.aten.add.Tensor, "add", given, about.writes_first)
    elif about.name.startswith("_fused_adam"):
        mixing.check(about.op, about.name, list(_tensors(about.arguments[:4], args, {})), False)


def _label(result: Any, about: Operator, where: int, args: Any) -> None:
    if isinstance(result, Tensor):
        labels.settle(storage_of(result), where)
    elif about.is_listwise and isinstance(result, list):
        for made, source in zip(result, next(one for one in args if isinstance(one, list))):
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
    if (2, 2) <= VERSION < (2, 8):
        wrap(torch._ops.HigherOrderOperator, "dispatch", _with_our_rule)
    wrap(threading.Thread, "_bootstrap_inner", _in_mode)  # each has its own stack of modes
    atexit.register(_leave)


def _enter() -> None:
    torch._C._push_on_torch_dispatch_stack(_MODE)


def _leave() -> None:
    """Take the mode off, or C++ would release it after its thread has lost Python."""
    depth = torch._C._len_torch_dispatch_stack()
    if depth and isinstance(torch._C._get_dispatch_stack_at(depth - 1), _Mode):
        torch.utils._python_dispatch._pop_mode()
