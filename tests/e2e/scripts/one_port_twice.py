# /// script
# dependencies = ["torch", "numpy"]
#
# [tool.firstbad]
# title = "A second launch on a port finds nothing that the first one left"
# package = "torch"
# timeout = 120
# ///
import socket
import time

import torch
import torch.distributed as dist


def meet(rank, port, late):
    time.sleep(2 * (rank == late))
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    total = torch.ones(1)
    dist.all_reduce(total)
    assert total.item() == 2


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for late in (None, 0, 1):
        torch.multiprocessing.spawn(meet, (port, late), nprocs=2)
