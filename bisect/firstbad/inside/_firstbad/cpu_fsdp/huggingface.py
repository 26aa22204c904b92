"""Let accelerate and the Trainer, which offer FSDP only among GPUs, offer it among CPU ranks."""

from __future__ import annotations

import os
import sys
from typing import Any

from ..imports import after_import
from ..wrapping import wrap
from .engagement import engage
from .patching import stand_in

_requested = False


def watch() -> None:
    after_import("accelerate.state", lambda module: wrap(module.PartialState, "__init__", _state))
    after_import("accelerate.utils.dataclasses", _watch_plugin)
    after_import("transformers.training_args", _watch_arguments)


def _watch_plugin(module: Any) -> None:
    wrap(getattr(module, "FullyShardedDataParallelPlugin", None), "__post_init__", _plugin)


def _watch_arguments(module: Any) -> None:
    wrap(module.TrainingArguments, "__post_init__", _arguments)


def _is_rank() -> bool:
    return os.environ.get("LOCAL_RANK", "-1") != "-1"


def _wants_fsdp() -> bool:
    by_launcher = os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"
    return _is_rank() and (_requested or by_launcher)


def _request_fsdp() -> None:
    global _requested
    _requested = True
    engage()
    state = sys.modules.get("accelerate.state")
    if state is not None and state.PartialState._shared_state != {}:
        state.PartialState()  # made before the request, so it has yet to go through `_state`


def _state(real: Any, self: Any, /, cpu: bool = False, **kwargs: Any) -> None:
    """accelerate 0.19 and later: end up as a rank with a GPU would, but for device and backend."""
    if cpu or not _wants_fsdp():
        real(self, cpu, **kwargs)
        return
    engage()
    kwargs.pop("backend", None)  # accelerate refuses NCCL where it sees no GPU
    real(self, cpu, **kwargs)
    if self._cpu:  # told to use the CPU earlier, which rules FSDP out on any machine
        return
    torch = sys.modules["torch"]
    dist = torch.distributed
    kinds = type(self.distributed_type)
    # Without a GPU, 0.19 says MULTI_GPU, later versions MULTI_CPU, and 1.16 starts no group.
    if self.distributed_type in (kinds.NO, kinds.MULTI_CPU):
        self.distributed_type = kinds.MULTI_GPU
    if not dist.is_initialized():
        dist.init_process_group(
            "gloo", **{k: v for k, v in kwargs.items() if not k.startswith("_")}
        )
    self.backend = "gloo"
    self.device = torch.device("cpu")
    self.num_processes = dist.get_world_size()
    self.process_index = dist.get_rank()
    self.local_process_index = int(os.environ["LOCAL_RANK"])


def _plugin(real: Any, self: Any) -> None:
    """accelerate 0.26 and later: `sync_module_states` needs a GPU to put meta parameters on."""
    if not _is_rank():
        real(self)
        return
    _request_fsdp()
    names = vars(sys.modules["accelerate.utils.dataclasses"])
    gpu = {
        "is_cuda_available": stand_in(True),
        "get_torch_accelerator_backend": stand_in(("cuda", sys.modules["torch"].cuda)),  # 1.16
    }
    saved = {name: names[name] for name in gpu if name in names}
    names.update({name: gpu[name] for name in saved})
    try:
        real(self)
    finally:
        names.update(saved)


def _arguments(real: Any, self: Any) -> None:
    """All versions: `TrainingArguments` sets up devices before it tells accelerate about `fsdp`."""
    told_cpu = getattr(self, "use_cpu", False) or getattr(self, "no_cuda", False)
    if getattr(self, "fsdp", None) and _is_rank() and not told_cpu:
        _request_fsdp()
    if _wants_fsdp() and not told_cpu:
        # `bf16=True` asks for a GPU that has bfloat16; the CPU's autocast has it too.
        arguments = sys.modules["transformers.training_args"]
        wrap(arguments, "is_torch_bf16_gpu_available", stand_in(True))
    real(self)
