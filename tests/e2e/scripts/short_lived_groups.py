# /// script
# dependencies = ["torch", "numpy"]
#
# [tool.firstbad]
# title = "A group can be destroyed right after its last collective"
# package = "torch"
# timeout = 90
# ///
"""A hang here is a race between a group's end and gloo's threads, so it is tried many times."""

import torch
import torch.distributed as dist

for backend in ["nccl"] * 20 + ["gloo"] * 200:
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    dist.all_reduce(torch.ones(4, device="cuda"))
    dist.all_reduce(torch.ones(4, device="cuda"))
    dist.destroy_process_group()
