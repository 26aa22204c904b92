"""Decide when a repro uses FSDP, and switch the patches on."""

from __future__ import annotations

import ast
import functools
import sys
from typing import Any

from ..imports import after_import
from ..wrapping import wrap
from . import collectives, cuda, fsdp, tensors
from .patching import mark_emulated


def watch_torch() -> None:
    # A script written for GPUs asks for NCCL and CUDA tensors before it constructs FSDP.
    if _script_imports_fsdp():
        _redirect_cuda()
    after_import("torch.distributed.fsdp.fully_sharded_data_parallel", _watch_fsdp1)
    # `fully_shard` is imported by name in many places, but always starts by making a state.
    after_import("torch.distributed.fsdp._fully_shard._fsdp_state", _watch_fsdp2)  # 2.6 and later
    after_import("torch.distributed._composable.fsdp._fsdp_state", _watch_fsdp2)  # 2.3 to 2.5


@functools.lru_cache(maxsize=None)
def engage() -> None:
    mark_emulated()
    _redirect_cuda()
    fsdp.patch()


@functools.lru_cache(maxsize=None)
def _redirect_cuda() -> None:
    """Serve requests for a GPU from the CPU. A process that makes none is not marked emulated."""
    after_import("torch", cuda.patch)
    after_import("torch", tensors.patch)
    after_import("torch", collectives.patch)


def _watch_fsdp1(module: Any) -> None:
    fsdp.compute_on_cpu(module.FullyShardedDataParallel)
    wrap(module.FullyShardedDataParallel, "__init__", _engage_first)


def _watch_fsdp2(module: Any) -> None:
    wrap(module.FSDPState, "__init__", _engage_first)


def _engage_first(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    engage()
    return real(*args, **kwargs)


def _script_imports_fsdp() -> bool:
    """Read the source, since the import may come later or inside a function."""
    try:
        with open(sys.argv[0], "rb") as script:
            tree = ast.parse(script.read())
    except (IndexError, OSError, SyntaxError, ValueError):  # `python -c`, or no Python source
        return False
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                parts = (package + alias.name).split(".")
                if parts[:2] == ["torch", "distributed"] and "fsdp" in parts:
                    return True
    return False
