"""The places where FSDP itself counts on its compute device being a GPU."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from ..imports import after_import
from ..wrapping import wrap
from .patching import rewrite, stand_in
from .tensors import on_cpu


def compute_on_cpu(fully_sharded_data_parallel: Any) -> None:
    """All versions: `device_id` names a GPU, and the current GPU is assumed without it."""
    cpu = sys.modules["torch"].device("cpu")
    rewrite(fully_sharded_data_parallel, "__init__", device_id=lambda device: cpu)


def patch() -> None:
    after_import("torch.distributed.fsdp._init_utils", _patch_init)
    after_import("torch.distributed.fsdp.flat_param", _patch_handle)  # to 2.1
    after_import("torch.distributed.fsdp._flat_param", _patch_handle)
    after_import("torch.distributed.remote_device", _patch_placement)
    after_import("torch.distributed._composable.fsdp._fsdp_param_group", _patch_copy_out)


def _patch_init(module: Any) -> None:
    # torch 2.0 computes on the current GPU even when `device_id` is the CPU.
    module._get_compute_device = stand_in(module.torch.device("cpu"))
    # All versions, under two names: `sync_module_states` refuses CPU tensors, as NCCL would.
    for name in (
        "_check_params_for_sync_module_states",
        "_check_module_states_for_sync_module_states",
    ):
        wrap(module, name, stand_in())


def _patch_handle(module: Any) -> None:
    """All versions: a move between GPU and CPU makes a copy, and FSDP may then free the source."""

    def copy(real: Any, /, *args: Any, **kwargs: Any) -> None:
        real(*args, **kwargs, copy=True)

    wrap(module.FlatParamHandle, "flat_param_to", copy)


def _patch_placement(module: Any) -> None:
    """torch 2.0 labels each shard of a sharded state dict "rank:N/cuda:N"."""

    def place(real: Any, self: Any, /, *args: Any, **kwargs: Any) -> None:
        real(self, *args, **kwargs)
        self._device = on_cpu(self._device)

    wrap(module._remote_device, "__init__", place)


def _patch_copy_out(module: Any) -> None:
    """FSDP 2 in torch 2.4 and 2.5: CUDA's kernel refills gathered weights unseen by autograd."""
    unseen = sys.modules["torch.autograd.grad_mode"]._unsafe_preserve_version_counter

    def copy_out(real: Any, result: Any, parameters: Any, /, *args: Any, **kwargs: Any) -> None:
        with contextlib.ExitStack() as stack:
            for parameter in parameters:
                for tensor in getattr(parameter, "all_gather_outputs", ()):
                    stack.enter_context(unseen(tensor))
            real(result, parameters, *args, **kwargs)

    wrap(module, "foreach_all_gather_copy_out", copy_out)
