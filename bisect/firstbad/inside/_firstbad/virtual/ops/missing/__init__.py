"""Kernels that CUDA has and the CPU lacks, in plain torch."""

from __future__ import annotations

from typing import Any, Callable

from . import attention, batch_norm, optimizers, others

KERNELS: dict[str, Callable[..., Any]] = {
    **attention.KERNELS,
    **batch_norm.KERNELS,
    **optimizers.KERNELS,
    **others.KERNELS,
}
"""By the operator's name. Each runs only where this torch's CPU refuses the call."""
