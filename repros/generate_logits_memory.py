# /// script
# requires-python = ">=3.9"
# dependencies = ["transformers", "torch"]
#
# [tool.firstbad]
# title = "generate() copies the logits of the whole prompt on the GPU"
# source = "https://github.com/huggingface/transformers/issues/34796"
# package = "transformers"
# good = "4.42.4"
# bad = "4.46.2"
# hold = ["torch==2.3.0"]
# compare = "gpu-memory"
# ///
"""Generating a token after a long prompt should not hold that prompt's logits twice."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
config = GPT2Config(vocab_size=32_000, n_embd=32, n_layer=1, n_head=2, eos_token_id=0)
model = GPT2LMHeadModel(config).to("cuda").eval()
prompt = torch.randint(1, config.vocab_size, (2, 512), device="cuda")
model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=2, pad_token_id=0)
print(f"{torch.cuda.max_memory_allocated() / 1e6:.0f} MB at the peak")
