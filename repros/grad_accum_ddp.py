# /// script
# requires-python = ">=3.9"
# dependencies = ["transformers", "accelerate", "torch"]
#
# [tool.firstbad]
# title = "DDP ranks drift apart under gradient accumulation"
# source = "https://github.com/huggingface/transformers/pull/34645"
# package = "transformers"
# good = "4.45.2"
# bad = "4.46.2"
# hold = ["torch==2.3.0"]
# ranks = 2
# expect = "AssertionError: weights differ between ranks"
# ///
"""DDP ranks that accumulate gradients must end with identical weights.

torchrun --nproc_per_node 2 grad_accum_ddp.py
"""

import torch
import torch.distributed as dist
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

torch.manual_seed(0)
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(1, 32, (16, 6))]
model = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
)
args = TrainingArguments(
    "output",
    use_cpu=True,
    ddp_backend="gloo",
    max_steps=2,
    optim="sgd",
    learning_rate=0.1,
    per_device_train_batch_size=2,
    gradient_accumulation_steps=2,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
)
trainer = Trainer(model=model, args=args, train_dataset=rows)
trainer.train()

assert isinstance(trainer.model_wrapped, torch.nn.parallel.DistributedDataParallel), (
    "DDP is not in use"
)
mine = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
everyone = [torch.empty_like(mine) for _ in range(dist.get_world_size())]
dist.all_gather(everyone, mine)
gap = (everyone[0] - everyone[1]).abs().max().item()
assert gap < 1e-6, f"weights differ between ranks by {gap:.4f}"
dist.destroy_process_group()
