# /// script
# requires-python = ">=3.9"
# dependencies = ["transformers", "accelerate", "torch"]
#
# [tool.firstbad]
# title = "Gradient accumulation multiplies the reported loss"
# source = "https://github.com/huggingface/transformers/issues/37766"
# package = "transformers"
# good = "4.45.2"
# bad = "4.46.1"
# hold = ["torch==2.3.0"]
# expect = 'AssertionError: reported loss with accumulation is [\d.]+ times'
# ///
"""The loss reported for one step must not depend on how its batch is split."""

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

torch.manual_seed(0)
rows = [{"input_ids": torch.randint(1, 32, (6,)), "labels": i % 2} for i in range(8)]


def reported_loss(parts):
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
    args = TrainingArguments(
        "output",
        use_cpu=True,
        max_steps=1,
        per_device_train_batch_size=len(rows) // parts,
        gradient_accumulation_steps=parts,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    return Trainer(model=model, args=args, train_dataset=rows).train().training_loss


ratio = reported_loss(parts=4) / reported_loss(parts=1)
assert abs(ratio - 1) < 0.01, f"reported loss with accumulation is {ratio:.2f} times that without"
