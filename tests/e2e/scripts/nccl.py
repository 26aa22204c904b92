# /// script
# dependencies = ["torch", "numpy"]
#
# [tool.firstbad]
# title = "Collectives follow NCCL's rules"
# package = "torch"
# ranks = 2
# ///
"""Without an argument, all is well. With one, the ranks make that mistake."""

import os
import sys
import time

import torch
import torch.distributed as dist

rank, mistake = int(os.environ["RANK"]), "".join(sys.argv[1:])
dist.init_process_group("nccl")
if mistake != "one-gpu":
    torch.cuda.set_device(rank)


def gpu(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device="cuda")


if mistake == "kinds":
    dist.broadcast(gpu(1), 0) if rank else dist.all_reduce(gpu(1))
elif mistake == "ended":
    sys.exit(0) if rank else dist.barrier()
elif mistake == "groups":
    dist.all_reduce(gpu(1), group=[dist.new_group(), dist.new_group()][rank])
elif mistake == "receives":
    dist.recv(gpu(1), 1 - rank)
elif mistake == "ddp":
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1).cuda())
    dist.barrier() if rank else model(gpu(1)).backward()
elif mistake == "later":
    dist.all_reduce(gpu(*range(2 + rank)))
    while rank:
        dist.barrier()
    raise KeyError("what the user sees")
elif mistake == "garbage":
    dist.all_reduce(gpu(*range(2 + rank)))
    raise MemoryError
elif mistake == "unheeded":
    dist.all_reduce(gpu(*range(2 + rank)))
    os._exit(0)
elif mistake == "host":
    dist.all_reduce(torch.ones(1))
elif mistake == "raises":
    dist.all_reduce(gpu(1 / rank))
elif mistake == "hangs":
    dist.all_reduce(gpu(1))
    time.sleep(600) if rank else dist.barrier()

assert dist.get_backend() == "nccl"
for dtype in (torch.float32, torch.bfloat16, torch.float16, torch.int64):
    dist.all_reduce(x := gpu(2 + 2 * rank, dtype=dtype), dist.ReduceOp.AVG)
    assert x.tolist() == [3] and x.is_cuda
dist.all_reduce(x := gpu(rank), dist.ReduceOp.MAX, async_op=True).wait()
assert x.item() == 1
dist.broadcast(x := gpu(bool(rank), dtype=torch.bool), 1)
assert x.item()
dist.all_gather_into_tensor(whole := torch.empty(2, 2, device="cuda"), gpu(rank, 5))
assert whole.tolist() == [[0, 5], [1, 5]]
dist.all_gather(parts := [gpu(0), gpu(0, 0)], gpu(*[7] * (1 + rank)))
assert [part.tolist() for part in parts] == [[7], [7, 7]]
dist.reduce_scatter_tensor(x := gpu(0), gpu(1, 2))
assert x.item() == 2 + 2 * rank
dist.all_to_all_single(x := gpu(0, 0), gpu(10 * rank, 10 * rank + 1))
assert x.tolist() == [rank, 10 + rank]
dist.gather(gpu(rank), parts := None if rank else [gpu(9), gpu(9)])
assert rank or torch.cat(parts).tolist() == [0, 1]
dist.scatter(x := gpu(0), None if rank else [gpu(3), gpu(4)])
assert x.item() == 3 + rank
transfers = [dist.P2POp(dist.isend, gpu(rank), 1 - rank), dist.P2POp(dist.irecv, x, 1 - rank)]
for work in dist.batch_isend_irecv(transfers):
    work.wait()
assert x.item() == 1 - rank
dist.all_gather_object(objects := [None, None], {"x": gpu(rank)})
assert [one["x"].device.index for one in objects] == [0, 1]

on_host = dist.new_group(backend="gloo")
dist.all_reduce(x := torch.ones(1), group=on_host)
dist.barrier(on_host)
assert x.item() == 2 and dist.get_backend(on_host) == "gloo"
dist.barrier()
dist.destroy_process_group()
