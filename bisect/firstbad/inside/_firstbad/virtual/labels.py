"""The label of each storage: where it would be, and how many bytes it would take there."""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from . import devices, memory
from .patching import BASE, VERSION

HOST = -1
ANY = -2
"""Of a temporary that C++ made "where its input is". It joins the first GPU that writes to it."""

real_device = BASE.device.__get__
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class Label:
    __slots__ = ("counted", "guess", "pinned", "size", "where")

    def __init__(self, where: int, counted: bool) -> None:
        self.where, self.size, self.pinned = where, 0, False
        self.counted, self.guess = counted and where >= 0, ANY

    def resize(self, size: int) -> None:
        if self.counted and size != self.size:
            memory.reallocate(self.where, self.size, size)
            self.size = size

    def __del__(self, free: Any = memory.free) -> None:
        if self.size:
            free(self.where, self.size)


if VERSION >= (2, 2):  # a storage's Python object, with its attributes, lives as long as it does
    _hide_from_the_collector = ctypes.PYFUNCTYPE(None, ctypes.py_object)(
        ("PyObject_GC_UnTrack", ctypes.pythonapi)
    )

    def label_of(storage: Any) -> Label | None:
        return getattr(storage, "_virtual", None)

    def _attach(storage: Any, label: Label) -> None:
        storage._virtual = label
        # Or the collector clears its attributes once only a cycle holds it, as in `torch.save`.
        _hide_from_the_collector(storage)

else:
    # The weak reference keeps the address from being used again.
    _labels: dict[int, tuple[int, Label]] = {}

    def label_of(storage: Any) -> Label | None:
        entry = storage is not None and _labels.get(storage._cdata)
        return entry[1] if entry else None

    def _attach(storage: Any, label: Label) -> None:
        known = _labels.get(storage._cdata)
        _labels[storage._cdata] = (known[0] if known else storage._weak_ref(), label)
        if len(_labels) > _sweep_at[0]:
            _sweep()

    def _sweep() -> None:
        for address, (weak, _) in list(_labels.items()):
            if torch.UntypedStorage._expired(weak) and _labels.pop(address, None):
                torch.UntypedStorage._free_weak_ref(weak)
        _sweep_at[0] = len(_labels) * 5 // 4 + 8

    _sweep_at = [0]
    memory.before_counting.append(_sweep)


def storage_of(tensor: Any) -> Any:
    """Return the storage that has a tensor's label. None if it is on another device, as `meta`."""
    if type(tensor) in _PLAIN and not torch._C._is_torch_function_mode_enabled():
        return _storage(tensor)
    with torch._C.DisableTorchFunction():
        for name in ("_local_tensor", "elem"):  # of a DTensor, and of a collective's result
            inner = getattr(tensor, name, None)
            if isinstance(inner, torch.Tensor):
                return storage_of(inner)
        return _storage(tensor)


def _storage(tensor: Any) -> Any:
    if not BASE.is_cpu.__get__(tensor):
        return None
    try:
        return BASE.untyped_storage(tensor)
    except RuntimeError:  # NotImplementedError is one too
        pass
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return storage_of(torch._C._functorch.get_unwrapped(tensor))
    if "sparse" not in str(tensor.layout):
        return None
    with unwatched(), torch.no_grad():
        return BASE.untyped_storage(tensor._values() if tensor.is_sparse else tensor.values())


def where_is(tensor: Any) -> int:
    """Return a GPU's number, HOST or ANY. What never passed an operator is on the host."""
    label = label_of(storage_of(tensor))
    if label is None:
        return HOST
    return label.guess if label.where == ANY else label.where


def guess(storage: Any, where: int) -> None:
    """Say where a temporary is if anyone asks. It is still free to join any GPU."""
    if where >= 0 and (label := label_of(storage)):
        label.guess = where


def put(storage: Any, where: int, counted: bool = True) -> Label:
    """Label a storage, whatever it had."""
    label = Label(where, counted)
    if storage is not None:
        _attach(storage, label)
        label.resize(storage.nbytes())
    return label


def settle(storage: Any, where: int) -> None:
    """Label an operator's result, unless it shares a storage whose place is known."""
    label = label_of(storage)
    if label is None or (label.where == ANY and where >= 0):
        put(storage, where)
    elif label.where >= 0:
        label.resize(storage.nbytes())


def device_at(where: int) -> Any:
    return devices.Device("cuda", where) if where >= 0 else devices.CPU


class unwatched:
    """A block in which operators neither check nor label, for our own work on tensors."""

    def __enter__(self) -> None:
        self._before, devices.thread.unwatched = devices.thread.unwatched, True

    def __exit__(self, *error: object) -> None:
        devices.thread.unwatched = self._before
