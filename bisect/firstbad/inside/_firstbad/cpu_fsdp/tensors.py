"""Put on the CPU every tensor that is asked for on a GPU. For all versions of torch."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from ..wrapping import wrap
from .patching import mark_emulated, rewrite, stand_in

_LIKE = ("empty", "full", "ones", "rand", "randint", "randn", "zeros")
_NEW = ("empty", "full", "ones", "tensor", "zeros")


def on_cpu(device: Any) -> Any:
    """The CPU for any way of naming a GPU (`0`, `"cuda:0"`, a `torch.device`); else unchanged."""
    torch = sys.modules["torch"]
    named = isinstance(device, (str, torch.device)) and str(device).partition(":")[0] == "cuda"
    if not named and type(device) is not int:
        return device
    mark_emulated()
    return "cpu" if isinstance(device, str) else torch.device("cpu")


def patch(torch: Any) -> None:
    _patch_factories(torch)
    for owner in (torch.Tensor, torch.nn.Module):
        wrap(owner, "to", _move)
    for name in _NEW:
        wrap(torch.Tensor, f"new_{name}", _create)
    torch.Tensor.cuda = _cuda
    rewrite(torch, "load", map_location=on_cpu)
    # CPU offload pins each shard, which needs the CUDA driver.
    torch.Tensor.pin_memory = _pin_memory
    # FSDP 1 in torch 2.0 tells CUDA's allocator which stream still uses a tensor.
    torch.Tensor.record_stream = stand_in()


def _patch_factories(torch: Any) -> None:
    devices = importlib.import_module("torch.utils._device")
    builtins = sys.modules.get("torch.jit._builtins")
    # `with torch.device("cuda")` and `torch.set_default_device("cuda")`.
    rewrite(devices.DeviceContext, "__init__", device=on_cpu)
    # torch caches this list, and must do so before the wrappers replace its members.
    names = {factory.__name__ for factory in devices._device_constructors()}
    for name in names.union(f"{name}_like" for name in _LIKE) & vars(torch).keys():
        operator = builtins and builtins._find_builtin(getattr(torch, name))
        wrap(torch, name, _create)
        if builtins and operator:  # TorchScript knows its operators by identity
            builtins._register_builtin(getattr(torch, name), operator)


def _create(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    if "device" in kwargs:
        kwargs["device"] = on_cpu(kwargs["device"])
    return real(*args, **kwargs)


def _move(real: Any, self: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _create(real, self, *map(on_cpu, args[:1]), *args[1:], **kwargs)


def _cuda(self: Any, *args: object, **kwargs: object) -> Any:
    mark_emulated()
    return self.cpu()


def _pin_memory(self: Any, device: object = None) -> Any:
    mark_emulated()
    return self
