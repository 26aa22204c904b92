# /// script
# requires-python = ">=3.9"
# dependencies = ["accelerate", "torch"]
#
# [tool.firstbad]
# title = "get_state_dict returns flat shards of an FSDP 1 model"
# source = "https://github.com/huggingface/accelerate/issues/3079"
# package = "accelerate"
# good = "0.32.1"
# bad = "0.34.2"
# hold = ["torch==2.3.0"]
# ranks = 2
# expect = 'RuntimeError: Error\(s\) in loading state_dict for Sequential'
# ///
"""The state dict gathered from an FSDP 1 model must load into a plain copy of that model.

torchrun --nproc_per_node 2 state_dict_fsdp.py
"""

import os

import torch
from accelerate import Accelerator
from torch.distributed.fsdp import FullyShardedDataParallel

# As `accelerate launch --use_fsdp` sets them.
os.environ.update(
    ACCELERATE_USE_FSDP="true",
    FSDP_USE_ORIG_PARAMS="true",
    FSDP_AUTO_WRAP_POLICY="SIZE_BASED_WRAP",
    FSDP_MIN_NUM_PARAMS="1000",
)


def build():
    # The first layer is large enough to be wrapped on its own; the second stays with the root.
    return torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Linear(32, 2))


accelerator = Accelerator()
model = accelerator.prepare(build())
assert isinstance(model, FullyShardedDataParallel), "FSDP 1 is not in use"

weights = accelerator.get_state_dict(model)
if accelerator.is_main_process:  # the only rank that is given them
    build().load_state_dict(weights)
accelerator.wait_for_everyone()
torch.distributed.destroy_process_group()
