# /// script
# dependencies = ["torch", "numpy", "accelerate", "transformers"]
#
# [tool.firstbad]
# title = "With no GPUs, ranks see a machine without any"
# package = "torch"
# ranks = 2
# gpus = 0
# ///
import importlib
import inspect

import torch
from accelerate import DistributedType
from transformers import TrainingArguments

importlib.import_module("torch.distributed.fsdp")  # as a library would

on_cpu = "use_cpu" if "use_cpu" in inspect.signature(TrainingArguments).parameters else "no_cuda"
args = TrainingArguments("output", report_to="none", ddp_backend="gloo", **{on_cpu: True})
kind = args.distributed_state.distributed_type
assert kind == DistributedType.MULTI_CPU, f"accelerate says {kind}"
assert torch.cuda.device_count() == 0, "there seems to be a GPU"

for ask in (torch.cuda.current_device, torch.ones(1).cuda, lambda: torch.ones(1, device="cuda")):
    try:
        ask()
    except (AssertionError, RuntimeError):  # from builds without and with CUDA
        continue
    raise AssertionError(f"{ask} was served")

torch.distributed.barrier()
torch.distributed.destroy_process_group()
