# /// script
# requires-python = ">=3.10"
# dependencies = ["transformers", "accelerate", "torch"]
#
# [tool.firstbad]
# title = "Trainer hands DataParallel a scalar that it cannot split"
# source = "https://github.com/huggingface/transformers/issues/36492"
# package = "transformers"
# good = "4.46.1"
# bad = "4.46.2"
# hold = ["torch==2.3.0"]
# gpus = 2
# expect = "RuntimeError: chunk expects at least a 1-dimensional tensor"
# ///
"""One process, two GPUs: Trainer must train a causal LM, which it wraps in DataParallel."""

from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

config = LlamaConfig(
    vocab_size=32, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2
)
args = TrainingArguments(
    "out", max_steps=2, per_device_train_batch_size=2, save_strategy="no", report_to="none"
)
rows = [{"input_ids": [3, 4, 5, 6], "labels": [3, 4, 5, 6]}] * 8
Trainer(model=LlamaForCausalLM(config), args=args, train_dataset=rows).train()
