# /// script
# requires-python = ">=3.10"
# dependencies = ["deepspeed", "transformers", "accelerate", "torch", "setuptools"]
#
# [tool.firstbad]
# title = "Gradient accumulation is refused under ZeRO 2"
# source = "https://github.com/deepspeedai/DeepSpeed/issues/6793"
# package = "deepspeed"
# good = "0.15.4"
# bad = "0.16.0"
# hold = ["torch==2.3.0"]
# ranks = 2
# launcher = "torchrun"
# expect = "AssertionError: no_sync context manager is incompatible"
# ///
"""Trainer must accumulate gradients under ZeRO stage 2."""

from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

zero = {
    "zero_optimization": {"stage": 2, "reduce_bucket_size": 10000, "allgather_bucket_size": 10000},
    "bf16": {"enabled": "auto"},
    "train_micro_batch_size_per_gpu": "auto",
    "gradient_accumulation_steps": "auto",
}
args = TrainingArguments(
    "out",
    max_steps=2,
    per_device_train_batch_size=1,
    gradient_accumulation_steps=2,
    bf16=True,
    save_strategy="no",
    report_to="none",
    deepspeed=zero,
)
model = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
)
rows = [{"input_ids": [3, 4, 5, 6], "labels": [3, 4, 5, 6]}] * 16
trainer = Trainer(model=model, args=args, train_dataset=rows)
trainer.train()
assert type(trainer.model_wrapped).__name__ == "DeepSpeedEngine", "DeepSpeed is not in use"
