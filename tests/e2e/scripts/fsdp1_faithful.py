# /// script
# dependencies = ["torch", "numpy"]
#
# [tool.firstbad]
# title = "FSDP 1, written for GPUs, shards, trains and checkpoints like an unsharded model"
# package = "torch"
# ranks = 2
# ///
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import (
    CPUOffload,
    FullStateDictConfig,
    MixedPrecision,
    ShardingStrategy,
    StateDictType,
)
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.testing import assert_close

dist.init_process_group("nccl")
rank, ranks = dist.get_rank(), dist.get_world_size()
gpu = int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count()
torch.cuda.set_device(gpu)
torch.manual_seed(0)
batches = torch.randn(5, ranks, 4, 8, device="cuda")  # step, rank, row, feature


def build(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8))


def shard(model, **options):
    policy = ModuleWrapPolicy({nn.Linear})
    return FSDP(model, auto_wrap_policy=policy, device_id=torch.cuda.current_device(), **options)


def momentum(model):
    # Not Adam, which would forgive gradients that are summed where they should be averaged.
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def train(model, optimizer, data):
    for batch in data:
        optimizer.zero_grad()
        (model(batch) - batch).square().mean().backward()
        optimizer.step()


def weights(model):
    config = FullStateDictConfig(offload_to_cpu=True)
    with FSDP.state_dict_type(model, StateDictType.FULL_STATE_DICT, config):
        return model.state_dict()


def unsharded_after(steps):
    model = build(0).to(gpu)
    train(model, momentum(model), batches[:steps])
    return model.cpu().state_dict()


def check_training(tolerance=1e-6, **options):
    # Each rank starts from other weights, so that rank 0's must really be broadcast.
    model = shard(build(rank), sync_module_states=True, **options)
    held = sum(parameter.numel() for parameter in model.parameters())
    total = sum(parameter.numel() for parameter in build(0).parameters())
    assert held < total, f"rank {rank} holds {held} of {total} parameters"
    train(model, momentum(model), batches[:3, rank])
    assert_close(weights(model), unsharded_after(3), atol=tolerance, rtol=0)


def check_checkpoint(kind):
    model = shard(build(0).cuda())
    optimizer = momentum(model)
    train(model, optimizer, batches[:3, rank])
    path = f"{kind.name}-{rank}.pt"
    with FSDP.state_dict_type(model, kind):
        state = {"model": model.state_dict(), "optimizer": FSDP.optim_state_dict(model, optimizer)}
    torch.save(state, path)

    state = torch.load(path, weights_only=False)
    resumed = shard(build(1).cuda())
    optimizer = momentum(resumed)
    with FSDP.state_dict_type(resumed, kind):
        resumed.load_state_dict(state["model"])
        optimizer.load_state_dict(
            FSDP.optim_state_dict_to_load(
                model=resumed, optim=optimizer, optim_state_dict=state["optimizer"]
            )
        )
    assert_close(weights(resumed), weights(model), atol=0, rtol=0)
    # These steps go astray unless the momentum came back too.
    train(resumed, optimizer, batches[3:, rank])
    assert_close(weights(resumed), unsharded_after(5), atol=1e-6, rtol=0)


check_training()
check_training(use_orig_params=True)
check_training(sharding_strategy=ShardingStrategy.SHARD_GRAD_OP)
check_training(cpu_offload=CPUOffload(offload_params=True))
check_training(tolerance=2e-3, mixed_precision=MixedPrecision(param_dtype=torch.bfloat16))
check_checkpoint(StateDictType.FULL_STATE_DICT)
check_checkpoint(StateDictType.SHARDED_STATE_DICT)
dist.barrier(device_ids=[gpu])
dist.destroy_process_group()
