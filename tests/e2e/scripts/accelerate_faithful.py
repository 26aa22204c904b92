# /// script
# dependencies = ["torch", "numpy", "accelerate"]
#
# [tool.firstbad]
# title = "FSDP under accelerate shards, trains and checkpoints like an unsharded model"
# package = "torch"
# ranks = 2
# ///
"""Takes the version of FSDP, 1 or 2, as its argument."""

import os
import sys

import torch
from accelerate import Accelerator, DistributedType, FullyShardedDataParallelPlugin
from torch import nn
from torch.testing import assert_close

version = sys.argv[1] if sys.argv[1:] else "1"
if version == "2" and not hasattr(FullyShardedDataParallelPlugin, "fsdp_version"):
    sys.exit(125)

# What `accelerate launch --use_fsdp` sets, so that every launcher will do.
os.environ.update(
    ACCELERATE_USE_FSDP="true",
    FSDP_VERSION=version,
    FSDP_STATE_DICT_TYPE="FULL_STATE_DICT",
    FSDP_SYNC_MODULE_STATES="true",
    FSDP_USE_ORIG_PARAMS="true",
)
accelerator = Accelerator()
assert accelerator.distributed_type == DistributedType.FSDP, accelerator.distributed_type
rank, ranks = accelerator.process_index, accelerator.num_processes
torch.manual_seed(0)
batches = torch.randn(5, ranks, 4, 8).to(accelerator.device)  # step, rank, row, feature


def build():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8)).to(accelerator.device)


def momentum(model):
    # Not Adam, which would forgive gradients that are summed where they should be averaged.
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def train(model, optimizer, data):
    for batch in data:
        accelerator.backward((model(batch) - batch).square().mean())
        optimizer.step()
        optimizer.zero_grad()


def check_weights(steps):
    unsharded = build()
    train(unsharded, momentum(unsharded), batches[:steps])
    weights = accelerator.get_state_dict(model)
    if accelerator.is_main_process:  # the only rank that is given them
        # accelerate 0.19 leaves them on the GPU, and later releases move them to the host.
        assert_close(weights, unsharded.state_dict(), atol=1e-6, rtol=0, check_device=False)


model = build()
if version == "1":
    model = accelerator.prepare(model)
    optimizer = accelerator.prepare(momentum(model))
else:
    model, optimizer = accelerator.prepare(model, momentum(model))
held = sum(getattr(p, "_local_tensor", p).numel() for p in model.parameters())
total = sum(p.numel() for p in build().parameters())
assert held < total, f"rank {rank} holds {held} of {total} parameters"

train(model, optimizer, batches[:3, rank])
check_weights(3)
accelerator.save_state("checkpoint")
accelerator.wait_for_everyone()

train(model, optimizer, -batches[:, rank])  # spoils both the weights and the momentum
accelerator.load_state("checkpoint")
train(model, optimizer, batches[3:, rank])
check_weights(5)
accelerator.wait_for_everyone()
torch.distributed.destroy_process_group()
