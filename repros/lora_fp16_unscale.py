# /// script
# requires-python = ">=3.10"
# dependencies = ["peft", "transformers", "accelerate", "torch"]
#
# [tool.firstbad]
# title = "LoRA on a float16 model cannot be trained with fp16 mixed precision"
# source = "https://github.com/huggingface/peft/issues/1249"
# package = "peft"
# good = "0.6.2"
# bad = "0.7.0"
# hold = ["torch==2.3.0"]
# gpus = 1
# expect = "ValueError: Attempting to unscale FP16 gradients"
# ///
"""Adapters on a frozen float16 model must train under a gradient scaler."""

import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
config = LlamaConfig(
    vocab_size=32, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2
)
base = LlamaForCausalLM(config).to(device, torch.float16)
model = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", r=2))
optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=0.1)
scaler = torch.cuda.amp.GradScaler(init_scale=128)

ids = torch.randint(1, 32, (2, 8), device=device)
with torch.autocast(device, torch.float16):
    loss = model(input_ids=ids, labels=ids).loss
scaler.scale(loss).backward()
scaler.step(optimizer)
scaler.update()
