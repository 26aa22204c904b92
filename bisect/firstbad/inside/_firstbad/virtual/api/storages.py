"""Storages know their device too, which is all that `torch.save` and `torch.load` need."""

from __future__ import annotations

from typing import Any

import torch

from ...hooks import wrap
from .. import devices, labels
from ..labels import label_of

Storage = torch.UntypedStorage
_Base = torch._C.StorageBase
_capsules: dict[int, int] = {}
"""Where the tensor of each DLPack capsule is, by the capsule's id."""


def patch() -> None:
    Storage.__new__ = staticmethod(_new)
    Storage.device = property(_device)
    Storage.resize_ = _resize
    for owner in (torch._C, torch.utils.dlpack, torch):
        for name in ("_to_dlpack", "_to_dlpack_versioned", "to_dlpack"):
            wrap(owner, name, _exported)
        wrap(owner, "_from_dlpack", _imported)
    wrap(torch.jit, "load", _load_script)


def _new(cls: type, *args: Any, **kwargs: Any) -> Any:
    gpu = devices.gpu_named(kwargs.get("device"))
    if gpu is None:
        return _Base.__new__(cls, *args, **kwargs)
    made = _Base.__new__(cls, *args, **{**kwargs, "device": devices.CPU})
    labels.put(made, gpu)
    return made


def _exported(real: Any, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    capsule = real(tensor, *args, **kwargs)
    _capsules[id(capsule)] = labels.where_is(tensor)
    return capsule


def _imported(real: Any, capsule: Any) -> Any:
    tensor = real(capsule)
    labels.put(labels.storage_of(tensor), _capsules.pop(id(capsule), labels.HOST), counted=False)
    return tensor


def _load_script(real: Any, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    """TorchScript reads its storages in C++."""
    if devices.gpu_named(map_location) is None:
        return real(f, map_location, *args, **kwargs)
    return real(f, "cpu", *args, **kwargs).to(map_location)


def _device(storage: Any) -> Any:
    label = label_of(storage)
    return labels.device_at(label.where) if label else _Base.device.__get__(storage)


def _resize(storage: Any, size: int) -> Any:
    """FSDP frees its gathered weights this way."""
    if label := label_of(storage):
        label.resize(size)
    return _Base.resize_(storage, size)
