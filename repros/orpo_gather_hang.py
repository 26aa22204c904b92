# /// script
# requires-python = ">=3.10"
# dependencies = ["trl", "transformers", "accelerate", "datasets", "torch"]
#
# [tool.firstbad]
# title = "ORPO hangs at the first step when the ranks' batches differ in length"
# source = "https://github.com/huggingface/trl/issues/3068"
# package = "trl"
# good = "0.13.0"
# bad = "0.14.0"
# hold = ["torch==2.3.0"]
# ranks = 2
# launcher = "accelerate"
# launcher-args = ["--multi_gpu"]
# expect = "Timeout"
# ///
"""ORPO must train on two GPUs with answers of several lengths."""

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import ORPOConfig, ORPOTrainer

words = ["<pad>", "<s>", "</s>", "<unk>", "ask", "yes", "no"]
core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
core.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer = PreTrainedTokenizerFast(
    tokenizer_object=core, pad_token="<pad>", bos_token="<s>", eos_token="</s>"
)
model = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=len(words),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
)
pairs = Dataset.from_list(
    [{"prompt": "ask", "chosen": " yes" * n, "rejected": " no" * n} for n in range(1, 9)]
)
args = ORPOConfig(
    "out",
    max_steps=2,
    per_device_train_batch_size=1,
    max_length=32,
    max_prompt_length=8,
    remove_unused_columns=False,
    save_strategy="no",
    report_to="none",
)
trainer = ORPOTrainer(model=model, args=args, train_dataset=pairs, processing_class=tokenizer)
trainer.train()
