# /// script
# requires-python = ">=3.9"
# dependencies = ["peft", "transformers", "torch"]
#
# [tool.firstbad]
# title = "Prompt tuning leaves a classifier's new head frozen"
# source = "https://github.com/huggingface/peft/pull/2646"
# package = "peft"
# good = "0.14.0"
# bad = "0.16.0"
# hold = ["torch==2.3.0"]
# expect = "AssertionError: the classification head is frozen"
# ///
"""Prompt tuning must leave a classifier's freshly initialised head trainable."""

from peft import PromptTuningConfig, get_peft_model
from transformers import BertConfig, BertForSequenceClassification

base = BertForSequenceClassification(
    BertConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
)
model = get_peft_model(base, PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=3))

trainable = [name for name, weight in model.named_parameters() if weight.requires_grad]
assert any("classifier" in name for name in trainable), "the classification head is frozen"
