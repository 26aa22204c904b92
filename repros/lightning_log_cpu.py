# /// script
# requires-python = ">=3.10"
# dependencies = ["pytorch-lightning", "setuptools<81", "torch"]
#
# [tool.firstbad]
# title = "Logging a CPU tensor with sync_dist fails under DDP on GPUs"
# source = "https://github.com/Lightning-AI/pytorch-lightning/issues/18803"
# package = "pytorch-lightning"
# good = "2.0.9"
# bad = "2.1.0"
# hold = ["torch==2.3.0"]
# ranks = 2
# gpus = 2
# expect = "RuntimeError: No backend type associated with device type cpu"
# ///
"""Two ranks: `self.log` must average a value that was computed on the host."""

import pytorch_lightning as pl
import torch


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        self.log("rank", torch.tensor(float(self.global_rank)), sync_dist=True)
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


trainer = pl.Trainer(
    devices=2, strategy="ddp", max_steps=2, logger=False, enable_checkpointing=False
)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(8, 4), batch_size=2))
assert trainer.callback_metrics["rank"] == 0.5
