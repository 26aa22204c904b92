# /// script
# requires-python = ">=3.9"
# dependencies = ["transformers", "trl==0.11.1", "accelerate", "datasets", "rich", "torch==2.3.0"]
#
# [tool.firstbad]
# title = "A new Trainer method collides with one in trl 0.11's DPOTrainer"
# source = "https://github.com/huggingface/trl/issues/2275"
# package = "transformers"
# good = "4.45.2"
# bad = "4.48.0"
# expect = [
#     "AttributeError: 'generator' object has no attribute 'generate'",
#     'TypeError: .*get_batch_samples\(\) takes 3 positional arguments but 4 were given',
# ]
# ///
"""A pinned trl must keep training with DPO while transformers moves on."""

import inspect

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import DPOConfig, DPOTrainer

words = ["<pad>", "</s>", "<unk>", "one", "two", "three", "four"]
vocabulary = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
vocabulary.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer = PreTrainedTokenizerFast(
    tokenizer_object=vocabulary,
    pad_token="<pad>",
    bos_token="</s>",
    eos_token="</s>",
    model_input_names=["input_ids", "attention_mask"],
)
torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=len(words),
    hidden_size=16,
    intermediate_size=16,
    num_hidden_layers=1,
    num_attention_heads=2,
)
rows = [{"prompt": "one two", "chosen": " three four", "rejected": " four one"}] * 4

# trl has renamed and dropped options since, and the script should also run with a newer one.
accepted = inspect.signature(DPOTrainer.__init__).parameters
options = {"processing_class" if "processing_class" in accepted else "tokenizer": tokenizer}
limits = {"max_length": 16}
if "max_prompt_length" in inspect.signature(DPOConfig).parameters:
    limits["max_prompt_length"] = 8
args = DPOConfig(
    "output",
    use_cpu=True,
    max_steps=1,
    per_device_train_batch_size=2,
    bf16=False,
    remove_unused_columns=False,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
    **limits,
)
trainer = DPOTrainer(
    model=LlamaForCausalLM(config),
    ref_model=LlamaForCausalLM(config),
    args=args,
    train_dataset=Dataset.from_list(rows),
    **options,
)
trainer.train()
