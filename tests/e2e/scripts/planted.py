# /// script
# dependencies = ["numpy", "six", "torch"]
# ///
"""Train a small model. With the later of two releases of six, one thing is done otherwise."""

import sys

import six
import torch
import torch.distributed as dist
from torch import nn

wrapper, plant = sys.argv[1:]
plant = plant if six.__version__ == "1.16.0" else None
rank = 0
if wrapper != "none":
    dist.init_process_group("nccl")
    torch.cuda.set_device(rank := dist.get_rank())


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.act, self.down = nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        return x + self.drop(self.down(self.act(self.up(x))))


class Steeper(nn.GELU):
    def forward(self, x):
        y = super().forward(x)
        return y.detach() + 1.5 * (y - y.detach())


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), Block(), Block(), nn.Linear(8, 1))
if plant == "layer" and (rank or wrapper == "none"):
    model[2].act = nn.SiLU()
elif plant == "gradient":
    model[1].act = Steeper()
elif plant == "weights":
    nn.init.zeros_(model[2].down.bias)
model = model.cuda()
if wrapper == "ddp":
    model = nn.parallel.DistributedDataParallel(model)
elif wrapper == "fsdp":
    from torch.distributed.fsdp import FullyShardedDataParallel, wrap

    model = FullyShardedDataParallel(model, auto_wrap_policy=wrap.ModuleWrapPolicy({Block}))
elif wrapper == "fsdp2":
    from torch.distributed.fsdp import fully_shard

    for part in (model[1], model[2], model):
        fully_shard(part)

optimizer = torch.optim.AdamW(model.parameters(), lr=0.02 if plant == "update" else 0.01)
batches = torch.randn(2, 4, 6, 5)[rank]
for step, batch in enumerate(batches, 1):
    if plant == "order" and step == 3:
        batch = batch.flip(0)
    x, y = batch.cuda().split([4, 1], dim=1)
    loss = nn.MSELoss()(model(x), y)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print("loss", loss.item())
if wrapper != "none":
    dist.destroy_process_group()
