# /// script
# requires-python = ">=3.9"
# dependencies = ["transformers", "accelerate", "trl", "peft", "datasets", "torch"]
#
# [tool.firstbad]
# title = "LoRA training under FSDP 1 reads weights that were never gathered"
# source = "https://github.com/huggingface/transformers/pull/39177"
# package = "transformers"
# good = "4.51.3"
# bad = "4.53.0"
# hold = ["torch==2.7.1"]
# ranks = 2
# launcher = "accelerate"
# launcher-args = [
#     "--use_fsdp",
#     "--fsdp_auto_wrap_policy", "TRANSFORMER_BASED_WRAP",
#     "--fsdp_use_orig_params", "false",
# ]
# expect = "RuntimeError: The tensor has a non-zero number of elements, but its data is not"
# expect-in = "embedding"
# timeout = 300
# ///
"""Supervised fine-tuning of a LoRA adapter must work under FSDP 1.

accelerate launch --use_fsdp --fsdp_auto_wrap_policy TRANSFORMER_BASED_WRAP \
    --fsdp_use_orig_params false --num_processes 2 peft_fsdp.py
"""

import torch
from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer

words = ["<pad>", "</s>", "<unk>", "one", "two", "three", "four"]
vocabulary = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
vocabulary.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer = PreTrainedTokenizerFast(
    tokenizer_object=vocabulary,
    pad_token="<pad>",
    eos_token="</s>",
    model_input_names=["input_ids", "attention_mask"],
)
torch.manual_seed(0)
model = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=len(words),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
)
args = SFTConfig(
    "output",
    max_steps=2,
    per_device_train_batch_size=2,
    bf16=False,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
)
trainer = SFTTrainer(
    model=model,
    args=args,
    train_dataset=Dataset.from_dict({"text": ["one two three four"] * 8}),
    processing_class=tokenizer,
    peft_config=LoraConfig(r=2, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM"),
)
trainer.train()

wrappers = {type(module).__name__ for module in trainer.model_wrapped.modules()}
assert "FullyShardedDataParallel" in wrappers, "FSDP 1 is not in use"
