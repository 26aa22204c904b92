# /// script
# dependencies = ["torch", "numpy"]
#
# [tool.firstbad]
# title = "Sound uses of NCCL work, and torch's checks refuse the others"
# package = "torch"
# ranks = 2
# ///
"""Every check passes on two real GPUs. Arguments choose checks by name."""

import contextlib
import datetime
import os
import re
import sys
import time

import torch
import torch.distributed as dist

TORCH = tuple(map(int, torch.__version__.split(".")[:2]))
rank = int(os.environ["RANK"])
peer, GPU = 1 - rank, torch.device("cuda", rank)
torch.cuda.set_device(GPU)
dist.init_process_group("nccl", **{"device_id": GPU} if TORCH >= (2, 3) else {})
HOST = dist.new_group(backend="gloo")
CHECKS = []


def check(since=(2, 0)):
    return lambda function: CHECKS.append(function) if since <= TORCH else None


def gpu(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device=GPU)


@contextlib.contextmanager
def refused(kind, words):
    kind = kind if TORCH >= (2, 2) else RuntimeError
    try:
        yield
    except Exception as error:
        if not (isinstance(error, kind) and re.search(words, str(error))):
            raise
    else:
        raise AssertionError(f"no {kind.__name__}: {words}")


@check()
def a_rank_goes_on_before_its_peer_comes():
    dist.all_reduce(gpu(0))  # the first call connects, and that blocks
    for step in range(20):
        x = gpu(*[step] * 1000)
        if rank:
            dist.barrier(HOST)
        work = dist.all_reduce(x, async_op=True)
        if not rank:
            dist.barrier(HOST)
        work.wait()
        assert x.eq(2 * step).all()


@check()
def a_list_on_the_host_is_gathered_into():
    if not hasattr(dist, "ProcessGroupNCCL2"):
        parts = [torch.zeros(1) for _ in range(2)]
        dist.all_gather(parts, gpu(dist.get_rank()))
        assert [(one.item(), one.is_cuda) for one in parts] == [(0, False), (1, False)]


@check()
def a_wait_holds_up_no_host():
    for read in (lambda x: x.tolist(), lambda x: [(x + 0).item()], lambda x: x.cpu().tolist()):
        if rank:
            dist.monitored_barrier(HOST)
            time.sleep(0.1)
        dist.all_reduce(x := gpu(1))
        if not rank:
            dist.monitored_barrier(HOST)
        assert read(x) == [2]


@check()
def a_later_collective_sees_what_an_earlier_one_wrote():
    if rank:
        time.sleep(1.3)
    part, whole, other = gpu(0), gpu(0, 0), gpu(1)
    dist.all_reduce(other, async_op=True)
    dist.reduce_scatter_tensor(part, gpu(1, 2), async_op=True)
    dist.all_gather_into_tensor(whole, part, async_op=True)
    torch.cuda.synchronize()
    assert whole.tolist() == [2, 4] and other.item() == 2


@check()
def two_groups_are_entered_in_either_order():
    groups, values = [dist.new_group(), dist.new_group()], [gpu(1), gpu(5)]
    for group in groups:
        dist.all_reduce(gpu(0), group=group)
    works = [dist.all_reduce(values[at], group=groups[at], async_op=True) for at in (rank, peer)]
    assert all(work.wait() for work in works) and torch.cat(values).tolist() == [2, 10]


@check()
def a_work_has_all_its_methods():
    work = dist.all_reduce(x := gpu(1), async_op=True)
    assert isinstance(work, dist.Work)
    while not work.is_completed():
        time.sleep(0.001)
    assert work.wait(datetime.timedelta(seconds=60)) and x.item() == 2
    assert work.result()[0].item() == 2
    assert work.get_future().then(lambda done: done.value()[0] * 3).wait().item() == 6


@check()
def transfers_overlap_with_collectives():
    for size in (1, 1, 100_000):
        x = gpu(*[rank] * size)
        work = dist.irecv(x, 0) if rank else dist.isend(x, 1)
        dist.all_reduce(total := gpu(1))
        work.wait()
        assert not x.any() and total.item() == 2
    if not rank:
        dist.isend(gpu(7), 1)  # and nobody keeps its handle
    else:
        dist.recv(x := gpu(0), 0)
        assert x.item() == 7


@check()
def many_small_sends_arrive_in_order():
    for number in range(300):
        (dist.recv if rank else dist.send)(x := gpu(-1 if rank else number), peer)
        assert x.item() == number


@check()
def a_send_that_is_under_way_is_no_deadlock():
    if rank:
        dist.all_reduce(gpu(1))
        dist.recv(gpu(0), 0)
    else:
        work = dist.isend(gpu(1), 1)
        time.sleep(3.5)
        dist.all_reduce(gpu(1))
        work.wait()


@check()
def a_batch_goes_both_ways_and_to_the_rank_itself():
    flat, own = gpu(rank, rank, 9, 9), gpu(0)
    steps = [(dist.irecv, flat[2:3], peer), (dist.irecv, own, rank), (dist.isend, gpu(4), rank)]
    steps += [(dist.isend, flat[:1], peer), (dist.irecv, flat[3:], peer)]
    steps += [(dist.isend, flat[1:2], peer)]
    for work in dist.batch_isend_irecv([dist.P2POp(*step) for step in steps]):
        work.wait()
    assert flat.tolist() == [rank, rank, peer, peer] and own.item() == 4


@check(since=(2, 1))
def collectives_coalesce():
    values = [gpu(1), gpu(2, 3)]
    with dist._coalescing_manager(device=GPU, async_ops=True) as manager:
        for x in values:
            dist.all_reduce(x)
    manager.wait()
    assert torch.cat(values).tolist() == [2, 4, 6]
    with dist._coalescing_manager():
        dist.all_gather_into_tensor(values[1], gpu(rank))
    assert values[1].tolist() == [0, 1]


@check()
def reductions():
    dist.all_reduce(x := gpu(1, 2), dist._make_nccl_premul_sum(0.5 + rank))
    assert x.tolist() == [2, 4]
    dist.reduce_scatter_tensor(x := gpu(0), gpu(1, 2), dist._make_nccl_premul_sum(gpu(3)))
    assert x.item() == 6 + 6 * rank
    dist.all_reduce(x := gpu(True, rank, False, dtype=torch.bool))
    assert x.tolist() == [True, True, False]
    dist.all_reduce(x := gpu(2**40 + 1, dtype=torch.int64), dist.ReduceOp.AVG)
    assert x.item() == 2**40 + 1
    dist.all_reduce(x := gpu(1j, dtype=torch.complex64))
    assert x.item() == 2j
    dist.reduce(x := gpu(2 + rank), 1, dist.ReduceOp.PRODUCT)
    assert not rank or x.item() == 6
    dist.all_reduce(x := torch.tensor(1.0, device=GPU))
    dist.all_reduce(gpu())
    assert x.item() == 2


@check()
def parts_of_unequal_sizes():
    dist.reduce_scatter(x := gpu(*[0] * (1 + rank)), [gpu(1), gpu(2, 3)])
    assert x.tolist() == [[2], [4, 6]][rank]
    sizes = [[1, 2], [0, 3]]
    received = [sizes[0][rank], sizes[1][rank]]
    dist.all_to_all_single(x := gpu(*[9] * sum(received)), gpu(*[rank] * 3), received, sizes[rank])
    assert x.tolist() == [[0], [0, 0, 1, 1, 1]][rank]
    dist.all_to_all(parts := [gpu(9), gpu(9)], [gpu(rank), gpu(rank + 2)])
    assert torch.cat(parts).tolist() == [2 * rank, 2 * rank + 1]


@check()
def objects():
    dist.broadcast_object_list(box := [{"from": rank}, "x" * 5000], 1)
    assert box == [{"from": 1}, "x" * 5000]
    dist.gather_object([rank] * rank, everyone := None if rank else [None, None])
    assert rank or everyone == [[], [1]]
    dist.scatter_object_list(box := [None], ["a", "bb"])
    assert box == [["a", "bb"][rank]]
    if hasattr(dist, "send_object_list"):
        (dist.recv_object_list if rank else dist.send_object_list)(box, peer)
        assert box == ["a"]


@check()
def subgroups():
    alone, _ = dist.new_subgroups(1)
    dist.all_reduce(x := gpu(1 + rank), group=alone)
    assert x.item() == 1 + rank
    options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
    last = dist.new_group([1], pg_options=options)
    if rank:
        dist.broadcast(x, 1, group=last)
        dist.destroy_process_group(last)
    both = dist.new_group(backend="cpu:gloo,cuda:nccl")
    for x in (torch.ones(1), gpu(1)):
        dist.all_reduce(x, group=both)
        assert x.item() == 2
    dist.barrier(both)
    dist.monitored_barrier(HOST)


@check(since=(2, 7))
def split_groups():
    alone, both = dist.split_group(split_ranks=[[0], [1]]), dist.split_group(split_ranks=[[0, 1]])
    dist.all_reduce(x := gpu(1), group=alone)
    dist.all_reduce(x, group=both)
    assert x.item() == 2 and dist.get_process_group_ranks(alone) == [rank]
    assert dist.get_backend(both) == "nccl" and both.bound_device_id == GPU
    first = dist.split_group(split_ranks=[[0]])
    assert isinstance(first, dist.ProcessGroup) == (rank == 0)


@check(since=(2, 3))
def the_backend():
    backend = dist.group.WORLD._get_backend(GPU)
    assert isinstance(backend, dist.ProcessGroupNCCL) and backend.size() == 2
    backend.allreduce([x := gpu(1)]).wait()
    assert x.item() == 2 and dist.group.WORLD.bound_device_id == GPU
    dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=700))
    assert backend.options._timeout.total_seconds() == 700


@check(since=(2, 3))
def another_gpu_than_the_groups_is_refused():
    words = "not on device passed to init_process_group|Expected tensor on cuda:. but found"
    with refused(RuntimeError, words):
        dist.all_reduce(torch.ones(1, device=f"cuda:{peer}"))


@check()
def gaps_between_elements_are_refused():
    whole, turned = torch.ones(2, 2, device=GPU), torch.ones(2, 2, device=GPU).t()
    for call in (
        lambda: dist.all_reduce(turned),
        lambda: dist.broadcast(whole[:, 0], 0),
        lambda: dist.reduce(turned, 0),
        lambda: dist.all_gather([whole.clone(), whole.clone()], turned),
        lambda: dist.all_gather_into_tensor(whole, whole[:, 0]),
        lambda: dist.all_gather_into_tensor(turned, gpu(1, 2)),
        lambda: dist.reduce_scatter(turned, [whole, whole]),
    ):
        with refused(ValueError, "Tensors must be contiguous"):
            call()
    images = torch.ones(2, 3, 4, 5, device=GPU).to(memory_format=torch.channels_last)
    dist.all_reduce(images)
    assert images.eq(2).all()


@check(since=(2, 7))
def all_to_all_refuses_them_too():
    with refused(ValueError, "Tensors must be contiguous"):
        dist.all_to_all_single(gpu(0, 0), gpu(1, 2, 3, 4)[::2])


@check(since=(2, 16))
def the_rewritten_backend_refuses_them_everywhere():
    spaced = gpu(1, 2, 3, 4)[::2]
    for call in (
        lambda: dist.reduce_scatter_tensor(gpu(0), spaced),
        lambda: dist.gather(spaced, None if rank else [gpu(0, 0), gpu(0, 0)]),
        lambda: dist.scatter(spaced, None if rank else [gpu(0, 0), gpu(0, 0)]),
        lambda: dist.send(spaced, peer),
    ):
        with refused(ValueError, "Tensors must be contiguous"):
            call()
    dist.all_gather_coalesced(parts := [[gpu(9)], [gpu(9)]], [gpu(rank)])
    assert [one.item() for (one,) in parts] == [0, 1]


@check()
def other_mistakes_are_refused():
    with refused(TypeError, "output tensor must have the same type as input tensor"):
        dist.all_gather_into_tensor(gpu(0, 0, dtype=torch.half), gpu(1))
    with refused(ValueError, "must be equal to world_size times input tensor size"):
        dist.all_gather_into_tensor(gpu(0, 0, 0), gpu(1))
    with refused(TypeError, "input tensor must be the same type as the output tensor"):
        dist.reduce_scatter_tensor(gpu(0, dtype=torch.half), gpu(1, 1))
    with refused(ValueError, "Cannot use ReduceOp.BOR with NCCL"):
        dist.all_reduce(gpu(1, dtype=torch.int32), dist.ReduceOp.BOR)
    with refused(RuntimeError, "Split sizes doesn't match total dim 0 size"):
        dist.all_to_all_single(gpu(0, 0), gpu(1, 1), [1, 1], [1, 2])
    with refused(RuntimeError, "does not support recvAnysource"):
        dist.recv(gpu(0))


for one in CHECKS:
    if one.__name__ in sys.argv[1:] or not sys.argv[1:]:
        one()
dist.destroy_process_group()
