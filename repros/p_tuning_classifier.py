# /// script
# requires-python = ">=3.9"
# dependencies = ["peft", "transformers", "torch"]
#
# [tool.firstbad]
# title = "P-tuning cannot be attached to a sequence classifier"
# source = "https://github.com/huggingface/peft/issues/2477"
# package = "peft"
# good = "0.14.0"
# bad = "0.15.1"
# hold = ["torch==2.3.0"]
# expect = "AttributeError: 'PromptEncoderConfig' object has no attribute 'modules_to_save'"
# ///
"""A sequence classifier must take a P-tuning adapter, and run forward and backward with it."""

import torch
from peft import PromptEncoderConfig, get_peft_model
from transformers import BertConfig, BertForSequenceClassification

torch.manual_seed(0)
base = BertForSequenceClassification(
    BertConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
)
adapter = PromptEncoderConfig(task_type="SEQ_CLS", num_virtual_tokens=3, encoder_hidden_size=8)
model = get_peft_model(base, adapter)

ids = torch.randint(1, 32, (2, 5))
output = model(input_ids=ids, attention_mask=torch.ones_like(ids), labels=torch.tensor([0, 1]))
output.loss.backward()
