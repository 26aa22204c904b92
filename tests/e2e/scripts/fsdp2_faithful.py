# /// script
# dependencies = ["torch", "numpy"]
#
# [tool.firstbad]
# title = "FSDP 2, written for GPUs, shards, trains and checkpoints like an unsharded model"
# package = "torch"
# ranks = 2
# ///
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.testing import assert_close

try:
    from torch.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, fully_shard
except ImportError:
    try:  # a prototype before torch 2.6
        from torch.distributed._composable.fsdp import (
            CPUOffloadPolicy,
            MixedPrecisionPolicy,
            fully_shard,
        )
    except ImportError:
        sys.exit(125)

import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh

device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
torch.cuda.set_device(device)
dist.init_process_group("cuda:nccl,cpu:gloo", device_id=device)
rank, ranks = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
batches = torch.randn(5, ranks, 4, 8).to(device)  # step, rank, row, feature


def build(seed):
    torch.manual_seed(seed)
    with device:
        return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8))


def shard(model, **options):
    for module in (model[0], model[2], model):
        fully_shard(module, **options)
    return model


def momentum(model):
    # Not Adam, which would forgive gradients that are summed where they should be averaged.
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def train(model, optimizer, data):
    for batch in data:
        optimizer.zero_grad()
        (model(batch) - batch).square().mean().backward()
        optimizer.step()
    optimizer.zero_grad()


def weights(model):
    return {name: tensor.full_tensor().cpu() for name, tensor in model.state_dict().items()}


def unsharded_after(steps):
    model = build(0)
    train(model, momentum(model), batches[:steps])
    return model.cpu().state_dict()


def state_of(model, optimizer):
    model_state, optimizer_state = get_state_dict(model, optimizer)
    return {"model_state_dict": model_state, "optim_state_dict": optimizer_state}


def check_training(tolerance=1e-6, **options):
    model = shard(build(0), **options)
    for name, parameter in model.named_parameters():
        assert parameter.to_local().numel() * ranks == parameter.numel(), f"{name} is not sharded"
    train(model, momentum(model), batches[:3, rank])
    assert_close(weights(model), unsharded_after(3), atol=tolerance, rtol=0)


def check_checkpoint():
    model = shard(build(0))
    optimizer = momentum(model)
    train(model, optimizer, batches[:3, rank])
    dcp.save(state_of(model, optimizer), checkpoint_id="checkpoint")

    resumed = shard(build(1))
    optimizer = momentum(resumed)
    state = state_of(resumed, optimizer)
    dcp.load(state, checkpoint_id="checkpoint")
    set_state_dict(resumed, optimizer, **state)
    assert_close(weights(resumed), weights(model), atol=0, rtol=0)
    # These steps go astray unless the momentum came back too.
    train(resumed, optimizer, batches[3:, rank])
    assert_close(weights(resumed), unsharded_after(5), atol=1e-6, rtol=0)


check_training()
check_training(mesh=init_device_mesh("cuda", (ranks,)), reshard_after_forward=False)
check_training(offload_policy=CPUOffloadPolicy())
check_training(tolerance=2e-3, mp_policy=MixedPrecisionPolicy(param_dtype=torch.bfloat16))
check_checkpoint()
dist.destroy_process_group()
