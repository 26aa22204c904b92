# /// script
# dependencies = ["torch", "numpy"]
#
# [tool.firstbad]
# title = "What torch builds on NCCL gives the results of one process"
# package = "torch"
# ranks = 2
# ///
"""Every check passes on two real GPUs. Arguments choose checks by name."""

import copy
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

TORCH = tuple(map(int, torch.__version__.split(".")[:2]))
rank = int(os.environ["RANK"])
GPU = torch.device("cuda", rank)
torch.cuda.set_device(GPU)
dist.init_process_group("nccl", **{"device_id": GPU} if TORCH >= (2, 3) else {})
CHECKS = []


def check(since=(2, 0)):
    return lambda function: CHECKS.append(function) if since <= TORCH else None


def same(got, wanted, tolerance=1e-5):
    got = got.full_tensor() if hasattr(got, "full_tensor") else got
    assert got.device == GPU
    torch.testing.assert_close(got.cpu(), wanted, atol=tolerance, rtol=tolerance)


def trained():
    """Return a model on the CPU with its gradients, its copy on the GPU, and the inputs."""
    whole = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
    own, x = copy.deepcopy(whole).to(GPU), torch.randn(4, 8)
    whole(x).square().mean().backward()
    return whole, own, x.to(GPU)


def mesh(*shape, **options):
    return dist.device_mesh.init_device_mesh("cuda", shape, **options)


@check()
def ddp_with_hooks():
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook

    power = powerSGD_hook.PowerSGDState(None, 8, start_powerSGD_iter=2, min_compression_rate=0.1)
    for state, hook in (
        (None, default_hooks.allreduce_hook),
        (None, default_hooks.fp16_compress_hook),
        (power, powerSGD_hook.powerSGD_hook),
        (None, dist.BuiltinCommHookType.FP16_COMPRESS),
    ):
        whole, own, x = trained()
        model = DistributedDataParallel(own, device_ids=[rank], gradient_as_bucket_view=True)
        if callable(hook):
            model.register_comm_hook(state, hook)
        else:
            model._register_builtin_comm_hook(hook)
        for _ in range(3):
            model.zero_grad()
            model(x.chunk(2)[rank]).square().mean().backward()
        same(own[0].weight.grad, whole[0].weight.grad, 2e-3)


@check()
def ddp_in_a_subgroup():
    alone, _ = dist.new_subgroups(1)
    whole, own, x = trained()
    model = DistributedDataParallel(own, process_group=alone, static_graph=True)
    for _ in range(2 + rank):
        model.zero_grad()
        model(x).square().mean().backward()
    same(own[0].weight.grad, whole[0].weight.grad)


@check()
def ddp_while_torch_debugs_it():
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    whole, own, x = trained()
    model = DistributedDataParallel(own, process_group=dist.new_group())
    model(x).square().mean().backward()
    dist.set_debug_level(dist.DebugLevel.OFF)
    same(own[0].weight.grad, whole[0].weight.grad)


@check()
def join_with_uneven_inputs():
    from torch.distributed.algorithms.join import Join
    from torch.distributed.optim import ZeroRedundancyOptimizer

    for unused, by_all in ((False, True), (True, False)):
        own = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).to(GPU)
        model = DistributedDataParallel(own, find_unused_parameters=unused)
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.1)
        with Join([model, optimizer], divide_by_initial_world_size=by_all):
            for _ in range(2 + 2 * rank):
                model(torch.randn(4, 2, device=GPU)).pow(3).sum().backward()
                optimizer.step()
        dist.all_gather(both := [own[0].weight.detach().clone() for _ in range(2)], own[0].weight)
        assert torch.equal(*both)
        optimizer.consolidate_state_dict()
        assert rank or len(optimizer.state_dict()["state"]) == 4


@check()
def collectives_with_gradients():
    import torch.distributed.nn.functional as differentiable

    x = torch.full((2,), 1.0 + rank, device=GPU, requires_grad=True)
    gathered = torch.cat(differentiable.all_gather(x))
    (gathered.square().sum() + differentiable.all_reduce(x).square().sum()).backward()
    same(x.grad, torch.full((2,), 4.0 * (1 + rank) + 12))


@check(since=(2, 3))
def functional_collectives():
    import torch.distributed._functional_collectives as functional

    x, world = torch.arange(4.0, device=GPU).view(2, 2) + rank, dist.group.WORLD
    both = [torch.arange(4.0).view(2, 2) + one for one in range(2)]
    same(functional.all_reduce(x.t(), "avg", world) + 0, sum(both).t() / 2)
    same(functional.all_gather_tensor(x, 1, world) + 0, torch.cat(both, 1))
    same(functional.reduce_scatter_tensor(x, "sum", 0, world) + 0, sum(both)[rank:][:1])
    same(functional.broadcast(x, 1, world) + 0, both[1])
    same(functional.permute_tensor(x.view(-1), [1, 0], world) + 0, both[1 - rank].view(-1))


@check(since=(2, 7))
def dtensors_are_redistributed():
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor, randn

    whole, line = torch.randn(5, 3), mesh(2)
    rows = distribute_tensor(whole.to(GPU), line, [Shard(0)])
    same(rows.redistribute(placements=[Shard(1)]), whole)
    same(rows.redistribute(placements=[Replicate()], async_op=True), whole)
    same((rows.t() @ rows).redistribute(placements=[Shard(0)]), whole.t() @ whole)
    same(rows.norm(), whole.norm())
    drawn = randn(4, 4, device_mesh=line, placements=[Shard(0)]).full_tensor()
    assert not torch.equal(*drawn.chunk(2))


@check(since=(2, 3))
def tensor_parallel():
    from torch.distributed.tensor import parallel

    whole, own, x = trained()
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    parallel.parallelize_module(own, mesh(1, 2, mesh_dim_names=("dp", "tp"))["tp"], plan)
    own(x).square().mean().backward()
    same(own[0].weight.grad, whole[0].weight.grad)
    torch.optim.AdamW(own.parameters()).step()


@check(since=(2, 7))
def hybrid_sharding_and_a_checkpoint():
    import torch.distributed.checkpoint as checkpoint
    from torch.distributed.checkpoint import state_dict
    from torch.distributed.fsdp import fully_shard

    for shape in (2, 1), (1, 2):
        whole, own, x = trained()
        grid = mesh(*shape, mesh_dim_names=("replicas", "shards"))
        for part in own[0], own:
            fully_shard(part, mesh=grid)
        own.unshard(async_op=True).wait()
        own(x.chunk(2)[rank]).square().mean().backward()
        same(own[0].weight.grad, whole[0].weight.grad)
    nn.utils.clip_grad_norm_(own.parameters(), 0.1)
    optimizer = torch.optim.Adam(own.parameters(), lr=0)
    optimizer.step()
    saved = {}
    saved["model"], saved["optimizer"] = state_dict.get_state_dict(own, optimizer)
    checkpoint.save(saved, checkpoint_id="saved")
    host = dist.new_group(backend="gloo")
    checkpoint.async_save(saved, checkpoint_id="later", process_group=host).result()
    for folder in ("saved", "later"):
        loaded = {"model": trained()[1].state_dict()}
        checkpoint.load(loaded, checkpoint_id=folder)
        same(loaded["model"]["0.weight"], whole[0].weight)
    options = state_dict.StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    other = trained()[0]
    state_dict.set_model_state_dict(own, {} if rank else other.state_dict(), options=options)
    same(own[2].weight, other[2].weight)


@check(since=(2, 7))
def pipelines():
    from torch.distributed import pipelining

    for kind, count in (("GPipe", 2), ("1F1B", 2), ("Interleaved1F1B", 4)):
        whole = nn.Sequential(*(nn.Linear(8, 8) for _ in range(count)))
        own, x, target = copy.deepcopy(whole).to(GPU), torch.randn(8, 8), torch.randn(8, 8)
        stages = [pipelining.PipelineStage(own[at], at, count, GPU) for at in range(rank, count, 2)]
        schedule = getattr(pipelining, f"Schedule{kind}")
        schedule = schedule(stages if count > 2 else stages[0], 4, loss_fn=nn.MSELoss())
        schedule.step(target=target.to(GPU)) if rank else schedule.step(x.to(GPU))
        nn.MSELoss()(whole(x), target).backward()
        same(own[rank].weight.grad, whole[rank].weight.grad)


for one in CHECKS:
    if one.__name__ in sys.argv[1:] or not sys.argv[1:]:
        torch.manual_seed(0)
        one()
dist.destroy_process_group()
