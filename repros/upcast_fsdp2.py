# /// script
# requires-python = ">=3.9"
# dependencies = ["accelerate", "torch"]
#
# [tool.firstbad]
# title = "Mixed precision under FSDP 2 keeps bfloat16 master weights and loses small updates"
# source = "https://github.com/huggingface/accelerate/issues/3979"
# package = "accelerate"
# good = "1.10.1"
# bad = "1.13.0"
# hold = ["torch==2.7.1"]
# ranks = 2
# expect = 'AssertionError: the update was lost: the master weights are torch\.bfloat16'
# ///
"""Mixed precision under FSDP 2 must keep updates that are too small for bfloat16.

torchrun --nproc_per_node 2 upcast_fsdp2.py
"""

import torch
from accelerate import Accelerator, FullyShardedDataParallelPlugin
from torch.distributed.fsdp import FSDPModule

plugin = FullyShardedDataParallelPlugin(fsdp_version=2)
accelerator = Accelerator(mixed_precision="bf16", fsdp_plugin=plugin)

model = torch.nn.Linear(4, 4, bias=False, dtype=torch.bfloat16)
torch.nn.init.ones_(model.weight)
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=1e-4))
assert isinstance(model, FSDPModule), "FSDP 2 is not in use"

# Every gradient is 1, so every weight should go from 1 to 0.9999, which bfloat16 rounds to 1.
accelerator.backward(model(torch.ones(1, 4, device=accelerator.device)).sum())
optimizer.step()

weight = model.weight.full_tensor()
assert (weight < 1).all(), f"the update was lost: the master weights are {weight.dtype}"
torch.distributed.destroy_process_group()
