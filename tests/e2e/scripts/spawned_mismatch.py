# /// script
# dependencies = ["torch", "numpy"]
#
# [tool.firstbad]
# title = "Three ranks that the program starts itself disagree, and one goes on into an error"
# package = "torch"
# gpus = 3
# ///
import os

import torch
import torch.distributed as dist


def main(rank):
    dist.init_process_group("nccl", f"file://{os.getcwd()}/meeting", rank=rank, world_size=3)
    dist.all_reduce(torch.ones(1 + rank // 2, device=f"cuda:{rank}"))
    assert rank != 1, "what the user sees"


if __name__ == "__main__":
    torch.multiprocessing.start_processes(main, nprocs=3, start_method="fork")
