"""The ways in which torch is altered."""

from __future__ import annotations

import functools
import re
import sys
from typing import Any, Callable

import torch

VERSION = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
BASE = getattr(torch._C, "TensorBase", None) or torch._C._TensorBase
"""The class below `torch.Tensor`, whose members are as torch made them."""

_GPU_MODULES = ("torch.cuda", "torch.accelerator")


def in_cuda(**replacements: Any) -> None:
    """Set names of `torch.cuda`, also where a module of it has imported them."""
    modules = [vars(m) for name, m in list(sys.modules.items()) if name.startswith(_GPU_MODULES)]
    for name, new in replacements.items():
        old = vars(torch.cuda).get(name, new)
        for members in modules:
            if members.get(name, new) is old:
                members[name] = new
        setattr(torch.cuda, name, new)


def in_c(**replacements: Any) -> None:
    """Set names of `torch._C`, on which the Python code of `torch.cuda` rests."""
    vars(torch._C).update(replacements)


def returning(result: object = None) -> Callable[..., Any]:
    return lambda *args, **kwargs: result


def has_kernel(op: Any, key: str) -> bool:
    try:
        return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key))
    except RuntimeError:  # one that only TorchScript has
        return False


def by_name(op: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """Name all the arguments of an operator's call, with those that were left to their defaults."""
    defaults = _defaults(op)
    return {**defaults, **dict(zip(defaults, args)), **kwargs}


@functools.lru_cache(maxsize=None)
def _defaults(op: Any) -> dict[str, Any]:
    return {argument.name: argument.default_value for argument in op._schema.arguments}


class holding:
    """A block under one of torch's guards. In torch 2.0 those act for as long as they live."""

    def __init__(self, guard: Any) -> None:
        self._guard = guard

    def __enter__(self) -> None:
        if hasattr(self._guard, "__enter__"):
            self._guard.__enter__()

    def __exit__(self, *error: object) -> None:
        if hasattr(self._guard, "__exit__"):
            self._guard.__exit__(*error)
        del self._guard
