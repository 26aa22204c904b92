"""Answer what triton asks its driver, which would otherwise build a module against libcuda."""

from __future__ import annotations

from typing import Any

import torch

from ....hooks import after_import
from ...gaps import refusing

# Of an A100, with the clocks in kHz.
_PROPERTIES = {
    "max_shared_mem": 166912,
    "max_num_regs": 65536,
    "warpSize": 32,
    "sm_clock_rate": 1410000,
    "mem_clock_rate": 1593000,
    "mem_bus_width": 5120,
}


def patch() -> None:
    after_import("triton.backends", _answer_in_backend)
    after_import("triton.runtime.driver", lambda module: _answer(vars(module)))  # to triton 2.3


class _Utils:
    def get_device_properties(self, gpu: int) -> dict[str, int]:
        count = torch.cuda.get_device_properties(gpu).multi_processor_count
        return {**_PROPERTIES, "multiprocessor_count": count}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return refusing(f"The call {name} to triton's driver")


def _answer_in_backend(module: Any) -> None:
    """To triton 3.3, a backend's module is loaded from its file, under no name."""
    if "nvidia" in module.backends:
        _answer(module.backends["nvidia"].driver.__init__.__globals__)


def _answer(names: dict[str, Any]) -> None:
    if "CudaUtils" in names:
        names["CudaUtils"] = _Utils
        torch._C._cuda_getCurrentRawStream = lambda gpu: torch.cuda.current_stream(gpu).cuda_stream
