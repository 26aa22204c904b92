# /// script
# dependencies = ["numpy", "torch"]
# [tool.firstbad]
# package = "torch"
# ranks = 2
# ///
"""Make a mistake under gloo, which is noted just as NCCL is on real GPUs."""

import os
import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, mistake = dist.get_rank(), sys.argv[1]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
model(torch.ones(2)).sum().backward()
dist.all_gather_object([None, None], "x" * (1 + 50 * rank))
dist.all_reduce(torch.ones(3))

if mistake == "sizes":
    dist.broadcast(torch.ones(2224 if rank else 32944), 0)
elif mistake != "none" and rank == 0:
    dist.barrier()
elif mistake == "hangs":
    time.sleep(600)
elif mistake == "watchdog":
    time.sleep(1)
    print("[Rank 1] Watchdog caught collective operation timeout: WorkNCCL", file=sys.stderr)
    os.abort()
