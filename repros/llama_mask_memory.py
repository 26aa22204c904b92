# /// script
# requires-python = ">=3.10"
# dependencies = ["transformers", "torch"]
#
# [tool.firstbad]
# title = "A long-context Llama runs out of GPU memory on a batch of short sequences"
# source = "https://github.com/huggingface/transformers/issues/29484"
# package = "transformers"
# good = "4.37.2"
# bad = "4.38.0"
# hold = ["torch==2.3.0"]
# gpus = 1
# gpu-memory = 0.25
# expect = "OutOfMemoryError: CUDA out of memory"
# ///
"""The memory of a training step must follow the batch's length, not the model's longest context."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

device = "cuda" if torch.cuda.is_available() else "cpu"
config = LlamaConfig(
    vocab_size=32,
    hidden_size=16,
    intermediate_size=32,
    num_hidden_layers=1,
    num_attention_heads=2,
    max_position_embeddings=4096,
)
model = LlamaForCausalLM(config).to(device)
ids = torch.randint(1, 32, (8, 16), device=device)
model(input_ids=ids, attention_mask=torch.ones_like(ids), labels=ids).loss.backward()
