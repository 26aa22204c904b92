# /// script
# requires-python = ">=3.9"
# dependencies = ["transformers", "accelerate", "peft", "torch"]
#
# [tool.firstbad]
# title = "The Trainer cannot checkpoint a LoRA run under FSDP 1"
# source = "https://github.com/huggingface/transformers/pull/35212"
# package = "transformers"
# good = "4.46.1"
# bad = "4.47.0"
# hold = ["torch==2.3.0"]
# ranks = 2
# expect = "KeyError: Parameter containing"
# expect-in = "save_fsdp_optimizer"
# ///
"""A LoRA run under FSDP 1 with flattened parameters must be able to save a checkpoint.

torchrun --nproc_per_node 2 lora_checkpoint_fsdp.py
"""

import torch
from peft import LoraConfig, get_peft_model
from torch.distributed.fsdp import FullyShardedDataParallel
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

torch.manual_seed(0)
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(1, 32, (8, 6))]
base = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
)
model = get_peft_model(base, LoraConfig(r=2, target_modules=["q_proj"], task_type="CAUSAL_LM"))
args = TrainingArguments(
    "output",
    fsdp="full_shard auto_wrap",
    fsdp_config={"version": 1, "use_orig_params": False},
    max_steps=2,
    save_steps=2,
    per_device_train_batch_size=2,
    report_to="none",
    disable_tqdm=True,
)
trainer = Trainer(model=model, args=args, train_dataset=rows)
trainer.train()

assert isinstance(trainer.model_wrapped, FullyShardedDataParallel), "FSDP 1 is not in use"
