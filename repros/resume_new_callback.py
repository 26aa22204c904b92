# /// script
# requires-python = ">=3.9"
# dependencies = ["transformers", "accelerate", "torch"]
#
# [tool.firstbad]
# title = "Adding early stopping to a resumed run crashes its next save"
# package = "transformers"
# good = "4.44.2"
# bad = "4.49.0"
# hold = ["torch==2.7.1"]
# expect = "KeyError: 'EarlyStoppingCallback'"
# expect-in = "_save_checkpoint"
# ///
"""A resumed run must be free to add early stopping that the first run did not have."""

import os

import torch
from transformers import (
    EarlyStoppingCallback,
    LlamaConfig,
    LlamaForCausalLM,
    Trainer,
    TrainingArguments,
)

torch.manual_seed(0)
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(1, 32, (16, 6))]


def trainer(steps, callbacks):
    model = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=32,
            hidden_size=16,
            intermediate_size=16,
            num_hidden_layers=1,
            num_attention_heads=2,
            use_cache=False,
        )
    )
    args = TrainingArguments(
        "output",
        use_cpu=True,
        max_steps=steps,
        save_steps=2,
        eval_strategy="steps",
        eval_steps=2,
        load_best_model_at_end=True,
        metric_for_best_model="loss",
        per_device_train_batch_size=2,
        report_to="none",
        disable_tqdm=True,
    )
    return Trainer(
        model=model, args=args, train_dataset=rows, eval_dataset=rows, callbacks=callbacks
    )


trainer(2, []).train()
# Some pairs of torch and transformers refuse to unpickle this optional file: a different bug.
os.remove("output/checkpoint-2/rng_state.pth")
result = trainer(4, [EarlyStoppingCallback(5)]).train(resume_from_checkpoint="output/checkpoint-2")
assert result.global_step == 4, f"resumed run ended at step {result.global_step}"
