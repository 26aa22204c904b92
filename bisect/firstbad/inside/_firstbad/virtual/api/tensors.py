"""What a tensor says of its device, and how it moves."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch.overrides import handle_torch_function, has_torch_function_unary

from ...hooks import wrap
from .. import devices, gaps, labels
from ..devices import CPU, Device
from ..labels import HOST, label_of, real_device, storage_of, where_is
from ..patching import BASE, VERSION, holding, returning
from . import fakes

Tensor = torch.Tensor
_parse_to = torch._C._nn._parse_to


def patch() -> None:
    Tensor.device = property(device_of)
    Tensor.is_cuda = property(lambda tensor: device_of(tensor).type == "cuda")
    Tensor.is_cpu = property(lambda tensor: device_of(tensor).type == "cpu")
    Tensor.get_device = lambda tensor: tensor.device.index if tensor.is_cuda else -1
    wrap(torch, "get_device", lambda real, input: input.get_device())
    Tensor.data = property(_data, BASE.data.__set__)
    Tensor.record_stream = returning()
    Tensor._make_wrapper_subclass = staticmethod(_make_wrapper)
    torch._C._nn._parse_to = lambda *args, **kwargs: _parsed(args, kwargs)
    Tensor.__new__, Tensor.__setitem__ = staticmethod(_new), _set_item
    if VERSION < (2, 7):  # later ones leave the modes by themselves
        Tensor.as_subclass = _as_subclass
    type_.__name__ = "type"
    for method in (to, cuda, cpu, type_, type_as, numpy, pin_memory, is_pinned):
        replace_method(method.__name__, method)


def replace_method(name: str, method: Any) -> None:
    """A subclass or a mode with `__torch_function__` sees the call first, as it was written."""
    real = getattr(BASE, name)

    @functools.wraps(real)
    def overridable(tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        if has_torch_function_unary(tensor):
            return handle_torch_function(overridable, (tensor,), tensor, *args, **kwargs)
        if devices.is_faking():
            return fakes.call(real, tensor, *args, **kwargs)
        try:
            return method(tensor, *args, **kwargs)
        except Exception as error:
            gaps.look_at(error)  # the program may catch it
            raise

    setattr(Tensor, name, overridable)
    of_lazy_modules = torch.nn.parameter.UninitializedTensorMixin._allowed_methods
    if real in of_lazy_modules:
        of_lazy_modules.append(overridable)


@functools.wraps(BASE.__new__)  # dynamo checks its signature
def _new(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`Subclass(tensor)` fails under any dispatch mode, which makes a plain tensor of the alias."""
    if cls is Tensor:
        made = BASE.__new__(cls, *args, **kwargs)
        return made.cuda() if devices.process.has_cuda_type else made
    with _outside_modes():
        return BASE.__new__(cls, *args, **kwargs)


def _as_subclass(tensor: Any, cls: Any) -> Any:
    if tensor.__torch_dispatch__ is not Tensor.__torch_dispatch__:
        return BASE.as_subclass(tensor, cls)
    with _outside_modes():
        return BASE.as_subclass(tensor, cls)


@functools.wraps(BASE.__setitem__)
def _set_item(tensor: Any, index: Any, value: Any) -> None:
    devices.thread.is_indexing = True
    try:
        BASE.__setitem__(tensor, index, value)
    finally:
        devices.thread.is_indexing = False


def _outside_modes() -> holding:
    return holding(torch._C._DisableTorchDispatch())


def device_of(tensor: Any) -> Any:
    where = where_is(tensor)
    return Device("cuda", where) if where >= 0 else real_device(tensor)


def _data(tensor: Any) -> Any:
    """Under any dispatch mode, torch 2.3 and others fail on this for an inference tensor."""
    if type(tensor) in (Tensor, torch.nn.Parameter):
        with _outside_modes():
            return BASE.data.__get__(tensor)
    return BASE.data.__get__(tensor)


def to(tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    copy = kwargs.pop("copy", False)
    if "tensor" in kwargs:
        args = (kwargs.pop("tensor"), *args)
    flags = [word for word in args if isinstance(word, bool)]
    if len(flags) == 2:
        args, copy = args[:-1], flags[1]
    device, dtype, _, layout = _parsed(args, kwargs)
    options = {"dtype": dtype, "copy": copy, **({"memory_format": layout} if layout else {})}
    if device is None or device.type not in ("cpu", "cuda"):
        return BASE.to(tensor, device=device, **options)
    gpu, source = devices.gpu_named(device), where_is(tensor)
    if max(source, HOST) == (HOST if gpu is None else gpu) and not tensor.is_meta:
        return BASE.to(tensor, **options)
    moved = BASE.to(tensor, device=devices.disguised(CPU if gpu is None else gpu), **options)
    if moved.grad_fn is not None:
        # C++ sees one device on both sides, and would leave the gradient where it is.
        back = labels.device_at(source)
        moved.grad_fn.register_hook(lambda grads, _: tuple(_moved(grad, back) for grad in grads))
    return moved


def _moved(grad: Any, device: Any) -> Any:
    return None if grad is None else grad.to(device)


def _parsed(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Read the arguments of `to`. A CPU-only build takes no bare number for a GPU."""
    if args and type(args[0]) is int:
        args = (f"cuda:{args[0]}", *args[1:])
    elif args and isinstance(args[0], Tensor):
        args = (args[0].device, args[0].dtype, *args[1:])
    if type(kwargs.get("device")) is int:
        kwargs = {**kwargs, "device": f"cuda:{kwargs['device']}"}
    return _parse_to(*args, **kwargs)


def cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **layout: Any) -> Any:
    if device is None:  # one that is on a GPU goes to the current one
        device = "cuda"
    if devices.gpu_named(device) is None:
        raise RuntimeError("Invalid device, must be cuda device")
    return to(tensor, device, **layout)


def cpu(tensor: Any, **layout: Any) -> Any:
    return to(tensor, CPU, **layout)


def type_as(tensor: Any, other: Any) -> Any:
    return to(tensor, other)


def type_(tensor: Any, dtype: Any = None, non_blocking: bool = False, **more: Any) -> Any:
    if dtype is None:
        name = BASE.type(tensor)
        return name.replace("torch.", "torch.cuda.") if tensor.is_cuda else name
    if isinstance(dtype, torch.dtype):
        return to(tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    if tensor.is_cuda != (".cuda." in name):
        tensor = cpu(tensor) if tensor.is_cuda else cuda(tensor)
    return BASE.type(tensor, name.replace(".cuda.", "."))


def numpy(tensor: Any, *, force: bool = False) -> Any:
    if tensor.is_cuda and not force:
        raise TypeError(
            f"can't convert {tensor.device} device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )
    return BASE.numpy(cpu(tensor) if tensor.is_cuda else tensor, force=force)


def pin_memory(tensor: Any, device: Any = None) -> Any:
    if tensor.is_cuda:
        raise RuntimeError(f"cannot pin '{tensor.type()}' only dense CPU tensors can be pinned")
    return tensor if is_pinned(tensor) else pinned(tensor.clone())


def pinned(tensor: Any) -> Any:
    devices.initialize()
    labels.put(storage_of(tensor), HOST)
    if label := label_of(storage_of(tensor)):
        label.pinned = True
    return tensor


def is_pinned(tensor: Any, device: Any = None) -> bool:
    label = label_of(storage_of(tensor))
    return bool(label and label.pinned)


def _make_wrapper(*args: Any, **kwargs: Any) -> Any:
    """Make the outside of a subclass such as DTensor, which has no data of its own."""
    gpu = devices.gpu_named(args[7] if len(args) > 7 else kwargs.get("device"))
    if gpu is None:
        return BASE._make_wrapper_subclass(*args, **kwargs)
    if len(args) > 7:
        args = (*args[:7], CPU, *args[8:])
    else:
        kwargs["device"] = CPU
    made = BASE._make_wrapper_subclass(*args, **kwargs)
    with torch._C.DisableTorchFunction():
        labels.put(BASE.untyped_storage(made), gpu, counted=False)
    return made
