# /// script
# requires-python = ">=3.10"
# dependencies = ["transformers", "accelerate", "torch"]
#
# [tool.firstbad]
# title = "The causal LM loss fails when the layers are spread over two GPUs"
# source = "https://github.com/huggingface/transformers/issues/35086"
# package = "transformers"
# good = "4.46.1"
# bad = "4.46.3"
# hold = ["torch==2.3.0"]
# gpus = 2
# expect = "RuntimeError: Expected all tensors to be on the same device"
# ///
"""One process, two GPUs: Trainer must train a model loaded with a device map."""

from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments

config = LlamaConfig(
    vocab_size=32, hidden_size=16, intermediate_size=32, num_hidden_layers=2, num_attention_heads=2
)
AutoModelForCausalLM.from_config(config).save_pretrained("tiny")
halves = {
    "model.embed_tokens": 0,
    "model.rotary_emb": 0,
    "model.layers.0": 0,
    "model.layers.1": 1,
    "model.norm": 1,
    "lm_head": 1,
}
model = AutoModelForCausalLM.from_pretrained("tiny", device_map=halves)
args = TrainingArguments(
    "out", max_steps=2, per_device_train_batch_size=2, save_strategy="no", report_to="none"
)
rows = [{"input_ids": [3, 4, 5, 6], "labels": [3, 4, 5, 6]}] * 8
Trainer(model=model, args=args, train_dataset=rows).train()
