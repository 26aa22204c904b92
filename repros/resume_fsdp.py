# /// script
# requires-python = ">=3.9"
# dependencies = ["transformers", "accelerate", "torch"]
#
# [tool.firstbad]
# title = "The Trainer cannot resume from an FSDP checkpoint"
# source = "https://github.com/huggingface/transformers/issues/25100"
# package = "transformers"
# good = "4.29.2"
# bad = "4.31.0"
# hold = ["torch==2.0.1"]
# ranks = 2
# steps = [["save"], ["resume"]]
# expect = "ValueError: Set the `sync_module_states` flag to `True`"
# expect-in = "_load_from_checkpoint"
# timeout = 300
# ///
"""A run under FSDP must carry on from its own checkpoint.

torchrun --nproc_per_node 2 resume_fsdp.py save
torchrun --nproc_per_node 2 resume_fsdp.py resume
"""

import argparse
import inspect
import os

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments

parser = argparse.ArgumentParser()
parser.add_argument("phase", choices=["save", "resume"])
resuming = parser.parse_args().phase == "resume"

CHECKPOINT = "output/checkpoint-2"
steps_taken = []


class Steps(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        steps_taken.append(state.global_step)


torch.manual_seed(0)
model = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
)
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(1, 32, (16, 8))]

# The option that names the layers to wrap moved into `fsdp_config`.
if "fsdp_transformer_layer_cls_to_wrap" in inspect.signature(TrainingArguments).parameters:
    layers = {"fsdp_transformer_layer_cls_to_wrap": "LlamaDecoderLayer"}
else:
    layers = {"fsdp_config": {"transformer_layer_cls_to_wrap": ["LlamaDecoderLayer"]}}
args = TrainingArguments(
    "output",
    fsdp="full_shard auto_wrap",
    max_steps=4 if resuming else 2,
    save_steps=2,
    save_strategy="no" if resuming else "steps",
    per_device_train_batch_size=2,
    report_to="none",
    disable_tqdm=True,
    **layers,
)
# Some releases let a rank write here before another has made the folder: a different bug.
os.makedirs(CHECKPOINT, exist_ok=True)

trainer = Trainer(model=model, args=args, train_dataset=rows, callbacks=[Steps()])
trainer.train(resume_from_checkpoint=CHECKPOINT if resuming else None)

wrappers = {type(module).__name__ for module in trainer.model_wrapped.modules()}
assert wrappers & {"FullyShardedDataParallel", "FSDPLlamaDecoderLayer"}, "FSDP is not in use"
assert steps_taken == ([3, 4] if resuming else [1, 2]), f"took steps {steps_taken}"
