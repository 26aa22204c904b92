# /// script
# requires-python = ">=3.9"
# dependencies = ["transformers", "accelerate", "trl", "datasets", "wandb", "torch"]
#
# [tool.firstbad]
# title = "Logging to wandb makes rank 0 gather sharded weights alone"
# source = "https://github.com/huggingface/transformers/issues/30895"
# package = "transformers"
# good = "4.37.2"
# bad = "4.41.0"
# hold = ["torch==2.3.0"]
# ranks = 2
# launcher = "accelerate"
# launcher-args = ["--use_fsdp", "--fsdp_auto_wrap_policy", "TRANSFORMER_BASED_WRAP"]
# expect = "Collective mismatch"
# control = ["--report-to", "none"]
# timeout = 120
# ///
"""Supervised fine-tuning under fully sharded FSDP must work while it logs to wandb.

accelerate launch --use_fsdp --fsdp_auto_wrap_policy TRANSFORMER_BASED_WRAP \
    --num_processes 2 wandb_fsdp_sharded.py

In the bug, rank 0 alone gathers the weights, so the ranks' collectives no longer match. What NCCL
then does is undefined. The header expects the mismatch itself, and so also fits GPUs that hang
there. wandb_fsdp.py expects the later error that the report shows.
"""

import argparse
import inspect
import os

import torch
import trl
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import OPTConfig, OPTForCausalLM, PreTrainedTokenizerFast, TrainingArguments

parser = argparse.ArgumentParser()
parser.add_argument("--report-to", default="wandb")
report_to = parser.parse_args().report_to

os.environ.setdefault("WANDB_MODE", "offline")

words = ["<pad>", "</s>", "<unk>", "one", "two", "three", "four"]
vocabulary = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
vocabulary.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer = PreTrainedTokenizerFast(
    tokenizer_object=vocabulary,
    pad_token="<pad>",
    eos_token="</s>",
    model_max_length=16,
    model_input_names=["input_ids", "attention_mask"],
)
torch.manual_seed(0)
model = OPTForCausalLM(
    OPTConfig(
        vocab_size=len(words),
        hidden_size=16,
        word_embed_proj_dim=16,
        ffn_dim=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=1,
    )
)

# trl has moved and renamed its options over time.
accepted = inspect.signature(trl.SFTTrainer.__init__).parameters
options = {"processing_class" if "processing_class" in accepted else "tokenizer": tokenizer}
if "dataset_text_field" in accepted:
    options["dataset_text_field"] = "text"
args = getattr(trl, "SFTConfig", TrainingArguments)(
    "output",
    report_to=report_to,
    max_steps=2,
    per_device_train_batch_size=2,
    bf16=False,
    save_strategy="no",
    disable_tqdm=True,
)
data = Dataset.from_dict({"text": ["one two three four"] * 8})
trainer = trl.SFTTrainer(model=model, args=args, train_dataset=data, **options)
trainer.train()

wrappers = {type(module).__name__ for module in trainer.model_wrapped.modules()}
assert wrappers & {"FullyShardedDataParallel", "FSDPOPTDecoderLayer"}, "FSDP is not in use"
