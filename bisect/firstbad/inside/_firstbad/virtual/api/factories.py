"""The functions that make a tensor on a device that they are told."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any, Callable

import torch
from torch.utils._pytree import tree_map_only

from ...hooks import after_import, wrap
from .. import devices, labels
from ..devices import CPU
from ..labels import ANY, HOST, label_of, storage_of
from ..patching import BASE, in_cuda
from . import fakes, tensors

_FROM_DATA = ("tensor", "as_tensor", "asarray")
_LIKE = ("empty", "full", "ones", "rand", "randint", "randn", "zeros")
_MORE = ("normal", "empty_permuted", "range")
_LEGACY = ["Double", "Float", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool"]

_is_torch_function_mode_enabled = torch._C._is_torch_function_mode_enabled
_default = importlib.import_module("torch.utils._device")


class _Factory:
    """Takes a function's place. It equals that function, by which torch's tables know it."""

    def __init__(self, real: Any, make: Callable[..., Any]) -> None:
        self.__wrapped__, self._make = real, make
        self.__name__ = self.__qualname__ = real.__name__
        self.__module__, self.__doc__ = "torch", real.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _is_torch_function_mode_enabled():  # such as `with torch.device("cuda")`
            return torch.overrides.handle_torch_function(self, (), *args, **kwargs)
        if devices.is_faking():
            return fakes.call(self.__wrapped__, *args, **kwargs)
        if hasattr(type(kwargs.get("device")), "__torch_function__"):  # a tracer's proxy
            return self.__wrapped__(*args, **kwargs)
        return self._make(self.__wrapped__, *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> str:
        return str(self.__name__)


def patch() -> None:
    # torch caches this list, and must do so before its members are replaced.
    constructors = {one.__name__ for one in _default._device_constructors()}
    names = {*constructors, *_MORE, *(f"{name}_like" for name in _LIKE)} & vars(torch).keys()
    script = sys.modules["torch.jit._builtins"]
    for name in names:
        real = getattr(torch, name)
        make = _from_data if name in _FROM_DATA or name.startswith("sparse_") else _made
        setattr(torch, name, _Factory(real, make))
        if operator := script._find_builtin(real):  # TorchScript knows its operators by identity
            script._register_builtin(getattr(torch, name), operator)
    after_import("torch._dynamo", _keep_whole)
    for name in ("new_empty", "new_empty_strided", "new_full", "new_ones", "new_zeros"):
        tensors.replace_method(name, functools.partial(_made, getattr(BASE, name)))
    tensors.replace_method("new_tensor", _new_tensor)
    tensors.replace_method("new", _new)
    wrap(torch, "set_default_tensor_type", _set_default_type)
    in_cuda(**{f"{name}Tensor": _legacy_type(f"{name}Tensor") for name in _LEGACY})


def _keep_whole(dynamo: Any) -> None:
    """A strict `torch.export` would trace into ours, where it takes torch's own as they are."""
    dynamo.allow_in_graph([one for one in vars(torch).values() if type(one) is _Factory])


def _made(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Have the dispatch mode place what an operator makes."""
    pins = kwargs.pop("pin_memory", False)
    has_input = any(isinstance(one, torch.Tensor) for one in (*args[:2], kwargs.get("input")))
    name = real.__name__
    follows = "_like" in name or (has_input and name.startswith(("new_", "normal")))
    device = kwargs.get("device")
    if device is None and has_input and name.endswith("space") and kwargs.get("out") is None:
        device = CPU  # wherever the ends of a `linspace` are
    if device is not None:
        kwargs["device"] = CPU if kwargs.get("out") is not None else devices.disguised(device)
    made = real(*args, **kwargs)
    label = isinstance(made, torch.Tensor) and label_of(storage_of(made))
    if label and label.where == ANY and not follows:
        label.where = HOST
    return tensors.pinned(made) if pins else made


def _from_data(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    """These hide their work from dispatch modes, so they make it on the host, and it is moved."""
    pins, device = kwargs.pop("pin_memory", False), kwargs.pop("device", None)
    sources = [one for one in (*args, *kwargs.values()) if isinstance(one, torch.Tensor)]
    if device is None and sources:
        device = sources[-1].device
    gpu = devices.gpu_named(device)
    if gpu is None and not any(one.is_cuda for one in sources):
        made = real(*args, device=device, **kwargs)
        return tensors.pinned(made) if pins else made
    wants_grad = kwargs.pop("requires_grad", False)
    if real.__name__.startswith("sparse_"):  # its parts may be lists, or on several devices
        args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.cpu, (args, kwargs))
    made = real(*args, device=CPU, **kwargs)
    storage = storage_of(made)
    is_shared = any(storage_of(one)._cdata == storage._cdata for one in sources if not one.is_meta)
    if gpu is not None and real.__name__ == "tensor" and not is_shared:
        labels.put(storage, gpu)
    else:  # it may share a tensor's or an array's memory
        made = made.to(device)
    return BASE.requires_grad_(made) if wants_grad else made


def _set_default_type(real: Any, kind: Any) -> None:
    """A type such as `torch.cuda.HalfTensor` sets the default device too."""
    name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
    real(name.replace(".cuda.", ".") if ".cuda." in name else kind)
    if devices.process.has_cuda_type != (".cuda." in name):
        devices.process.has_cuda_type = ".cuda." in name
        torch.set_default_device("cuda" if ".cuda." in name else None)


def _new_tensor(tensor: Any, data: Any, **options: Any) -> Any:
    given = {name: value for name, value in options.items() if value is not None}
    return torch.tensor(data, **{"dtype": tensor.dtype, "device": tensor.device, **given})


def _new(tensor: Any, /, *args: Any, device: Any = None, **kwargs: Any) -> Any:
    return BASE.new(tensor, *args, **kwargs).to(tensor.device if device is None else device)


def _legacy_type(name: str) -> type:
    """Make a class such as `torch.cuda.FloatTensor`."""
    on_host = getattr(torch, name)

    class Legacy(type):
        def __call__(cls, *args: Any, device: Any = None) -> Any:
            return on_host(*args).cuda(device)

        def __instancecheck__(cls, one: Any) -> bool:
            return isinstance(one, torch.Tensor) and one.is_cuda and one.dtype == on_host.dtype

    return Legacy(name, (), {"__module__": "torch.cuda", "dtype": on_host.dtype, "is_cuda": True})
