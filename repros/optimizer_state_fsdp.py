# /// script
# requires-python = ">=3.9"
# dependencies = ["accelerate", "torch"]
#
# [tool.firstbad]
# title = "A sharded FSDP 1 checkpoint does not restore the optimizer's state"
# package = "accelerate"
# good = "1.6.0"
# bad = "1.8.1"
# hold = ["torch==2.7.1"]
# ranks = 2
# expect = "AssertionError: Adam's step counts were saved as"
# ///
"""A sharded FSDP 1 checkpoint must bring back the optimizer's state.

torchrun --nproc_per_node 2 optimizer_state_fsdp.py
"""

import torch
from accelerate import Accelerator, FullyShardedDataParallelPlugin
from torch.distributed.fsdp import FullyShardedDataParallel


def start():
    plugin = FullyShardedDataParallelPlugin(state_dict_type="SHARDED_STATE_DICT")
    accelerator = Accelerator(fsdp_plugin=plugin)
    model = accelerator.prepare(torch.nn.Linear(8, 8))
    assert isinstance(model, FullyShardedDataParallel), "FSDP 1 is not in use"
    return accelerator, model, accelerator.prepare(torch.optim.Adam(model.parameters()))


def steps_counted(optimizer):
    return [int(state["step"]) for state in optimizer.state.values()]


accelerator, model, optimizer = start()
for _ in range(3):
    accelerator.backward(model(torch.ones(1, 8, device=accelerator.device)).sum())
    optimizer.step()
    optimizer.zero_grad()
accelerator.save_state("checkpoint")
accelerator.wait_for_everyone()
saved = steps_counted(optimizer)

accelerator, model, optimizer = start()
accelerator.load_state("checkpoint")
loaded = steps_counted(optimizer)
assert loaded == saved, f"Adam's step counts were saved as {saved} and loaded as {loaded}"
torch.distributed.destroy_process_group()
