# /// script
# requires-python = ">=3.9"
# dependencies = ["transformers", "accelerate", "torch"]
#
# [tool.firstbad]
# title = "Gradient accumulation multiplies a classifier's update"
# source = "https://github.com/huggingface/transformers/pull/35207"
# package = "transformers"
# good = "4.45.2"
# bad = "4.47.1"
# hold = ["torch==2.3.0"]
# expect = 'AssertionError: accumulated update is [\d.]+ times'
# ///
"""One SGD step must move a classifier equally far, however its batch is split."""

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

torch.manual_seed(0)
rows = [{"input_ids": torch.randint(1, 32, (6,)), "labels": i % 2} for i in range(8)]


def step_length(parts):
    torch.manual_seed(1)
    model = BertForSequenceClassification(
        BertConfig(
            vocab_size=32,
            hidden_size=16,
            intermediate_size=16,
            num_hidden_layers=1,
            num_attention_heads=2,
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
        )
    )
    start = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    args = TrainingArguments(
        "output",
        use_cpu=True,
        max_steps=1,
        optim="sgd",
        learning_rate=0.1,
        max_grad_norm=0.0,  # clipping would hide the scale
        per_device_train_batch_size=len(rows) // parts,
        gradient_accumulation_steps=parts,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    Trainer(model=model, args=args, train_dataset=rows).train()
    return (torch.nn.utils.parameters_to_vector(model.parameters()) - start).norm().item()


ratio = step_length(parts=4) / step_length(parts=1)
assert abs(ratio - 1) < 0.01, f"accumulated update is {ratio:.2f} times the full-batch update"
