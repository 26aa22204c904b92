"""Record that a process has started CUDA on a GPU. To ask whether there is one does not count."""

from __future__ import annotations

import atexit
import os

from .. import records
from ..hooks import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    after_import("torch", _watch_torch)
    atexit.register(_ask_the_driver)


def _watch_torch(torch: Any) -> None:
    """Record it as torch starts CUDA, so that a crash or a hang keeps it."""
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
