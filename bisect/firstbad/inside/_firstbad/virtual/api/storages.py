"""Storages know their device too, which is all that `torch.save` and `torch.load` need."""

from __future__ import annotations

from typing import Any

import torch

from .. import devices, labels
from ..labels import label_of

Storage = torch.UntypedStorage
_Base = torch._C.StorageBase


def patch() -> None:
    Storage.__new__ = staticmethod(_new)
    Storage.device = property(_device)
    Storage.resize_ = _resize


def _new(cls: type, *args: Any, **kwargs: Any) -> Any:
    gpu = devices.gpu_named(kwargs.get("device"))
    if gpu is None:
        return _Base.__new__(cls, *args, **kwargs)
    made = _Base.__new__(cls, *args, **{**kwargs, "device": devices.CPU})
    labels.put(made, gpu)
    return made


def _device(storage: Any) -> Any:
    label = label_of(storage)
    return labels.device_at(label.where) if label else _Base.device.__get__(storage)


def _resize(storage: Any, size: int) -> Any:
    """FSDP frees its gathered weights this way."""
    if label := label_of(storage):
        label.resize(size)
    return _Base.resize_(storage, size)
