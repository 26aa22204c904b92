# /// script
# requires-python = ">=3.9"
# dependencies = ["transformers", "accelerate", "torch"]
#
# [tool.firstbad]
# title = "Resuming mid-epoch drops the last optimizer step"
# source = "https://github.com/huggingface/transformers/issues/38939"
# package = "transformers"
# good = "4.51.3"
# bad = "4.56.2"
# hold = ["torch==2.7.1"]
# expect = 'AssertionError: resumed run stopped at step \d+'
# ///
"""A run resumed mid-epoch must end on the same step as one that was never interrupted."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

torch.manual_seed(0)
# Five batches, accumulated in twos: the epoch's last update is a short one.
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(1, 32, (10, 6))]


def final_step(folder, checkpoint=None):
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
        folder,
        use_cpu=True,
        num_train_epochs=1,
        save_steps=1,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(model=model, args=args, train_dataset=rows)
    return trainer.train(resume_from_checkpoint=checkpoint).global_step


unbroken = final_step("output/unbroken")
resumed = final_step("output/resumed", "output/unbroken/checkpoint-1")
assert resumed == unbroken, f"resumed run stopped at step {resumed}, unbroken run at {unbroken}"
