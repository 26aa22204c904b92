# /// script
# requires-python = ">=3.9"
# dependencies = ["trl", "peft", "transformers", "datasets", "torch"]
#
# [tool.firstbad]
# title = "SFTTrainer crashes on a prompt-tuning adapter"
# source = "https://github.com/huggingface/trl/issues/3812"
# package = "trl"
# good = "0.14.0"
# bad = "0.21.0"
# hold = ["torch==2.3.0"]
# expect = 'RuntimeError: The size of tensor a \(\d+\) must match the size of tensor b \(\d+\)'
# expect-in = "compute_loss"
# ///
"""SFTTrainer must train a prompt-tuning adapter, whose logits are longer than its labels."""

import torch
from datasets import Dataset
from peft import PromptTuningConfig
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer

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
model = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=len(words),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
)
args = SFTConfig(
    "output",
    use_cpu=True,
    max_steps=1,
    per_device_train_batch_size=2,
    bf16=False,
    gradient_checkpointing=False,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
)
trainer = SFTTrainer(
    model=model,
    args=args,
    train_dataset=Dataset.from_dict({"text": ["one two three four"] * 4}),
    processing_class=tokenizer,
    peft_config=PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
)
trainer.train()
