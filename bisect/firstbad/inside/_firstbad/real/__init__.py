"""On real GPUs: keep to those that the probe holds, see if it uses them, and note collectives."""

from __future__ import annotations

import atexit
import os

from .. import hooks, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NAME = "CUDA_VISIBLE_DEVICES"
_HELD = os.environ.get("FIRSTBAD_HELD", "").split(",")


def install() -> None:
    _check(os.environ.get(_NAME, ""))
    hooks.on_event("os.putenv", _on_putenv)
    hooks.after_import("torch", _watch_use)
    atexit.register(_ask_the_driver)
    hooks.after_import("torch", _watch_collectives)


def _watch_collectives(torch: Any) -> None:
    if hasattr(getattr(torch, "distributed", None), "ProcessGroup"):
        from . import collectives

        collectives.watch(torch.distributed)


def _on_putenv(name: bytes, value: bytes) -> None:
    if os.fsdecode(name) == _NAME:
        _check(os.fsdecode(value))


def _check(value: str) -> None:
    """Stop a process that chooses GPUs which its probe does not hold, to start again on those."""
    chosen = []
    for word in map(str.strip, value.split(",")):
        if not (word.isdecimal() or word.startswith(("GPU-", "MIG-"))):
            break  # as CUDA does, so that -1 hides them all
        chosen.append(word)
    if not all(map(_is_held, chosen)):
        records.write("chose", ids=chosen)
        os._exit(1)


def _is_held(word: str) -> bool:
    return word in _HELD or (not word.isdecimal() and any(one.startswith(word) for one in _HELD))


def _watch_use(torch: Any) -> None:
    """Record that torch starts CUDA as it does, so that a crash or a hang keeps that."""
    when_started = getattr(getattr(torch, "cuda", None), "_lazy_call", None)
    if when_started:
        when_started(lambda: records.write("cuda"))


def _ask_the_driver() -> None:
    """Any other library, such as CuPy or JAX, leaves a GPU's primary context active."""
    try:
        import ctypes

        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except (ImportError, OSError):
        return
    count, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    cuda.cuDeviceGetCount(ctypes.byref(count))
    for device in range(count.value):
        cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
        if active.value:
            records.write("cuda")
