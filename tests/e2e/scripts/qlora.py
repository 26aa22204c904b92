# /// script
# requires-python = ">=3.10"
# dependencies = ["torch", "transformers", "accelerate", "peft", "bitsandbytes"]
#
# [tool.firstbad]
# package = "torch"
# ranks = 2
# launcher = "accelerate"
# launcher-args = [
#     "--use_fsdp",
#     "--mixed_precision", "bf16",
#     "--fsdp_version", "1",
#     "--fsdp_auto_wrap_policy", "TRANSFORMER_BASED_WRAP",
#     "--fsdp_sharding_strategy", "FULL_SHARD",
#     "--fsdp_use_orig_params", "false",
#     "--fsdp_cpu_ram_efficient_loading", "true",
#     "--fsdp_sync_module_states", "true",
# ]
# ///
"""QLoRA under FSDP: the 4-bit weights are sharded, and the loss falls."""

import os

import torch
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModelForCausalLM,
    BitsAndBytesConfig,
    LlamaConfig,
    LlamaForCausalLM,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(0)
base = f"base-{os.environ['RANK']}"
sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
config = LlamaConfig(vocab_size=64, num_hidden_layers=2, initializer_range=0.1, **sizes)
original = LlamaForCausalLM(config)
original.save_pretrained(base)
ids = torch.randint(0, 64, (12,))
labels = torch.cat([torch.tensor([-100]), ids[1:]])
unquantized = original(ids[None], labels=labels[None]).loss.item()

arguments = TrainingArguments(
    output_dir="out",
    per_device_train_batch_size=2,
    max_steps=6,
    learning_rate=1e-2,
    logging_steps=1,
    bf16=True,
    optim="paged_adamw_8bit",
    gradient_checkpointing=True,
    gradient_checkpointing_kwargs={"use_reentrant": False},
    save_strategy="no",
    report_to="none",
)
quantization = BitsAndBytesConfig(
    load_in_4bit=True,
    bnb_4bit_quant_type="nf4",
    bnb_4bit_use_double_quant=True,
    bnb_4bit_compute_dtype=torch.bfloat16,
    bnb_4bit_quant_storage=torch.bfloat16,
)
model = AutoModelForCausalLM.from_pretrained(
    base, quantization_config=quantization, torch_dtype=torch.bfloat16
)
lora = LoraConfig(task_type="CAUSAL_LM", r=8, target_modules="all-linear")
model = get_peft_model(model, lora, autocast_adapter_dtype=False)
whole = sum(one.numel() for one in model.parameters())

trainer = Trainer(model, arguments, train_dataset=[{"input_ids": ids, "labels": labels}] * 24)
trainer.train()
losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
assert abs(losses[0] - unquantized) < 0.1, (losses, unquantized)
assert losses[-1] < 0.8 * losses[0], losses
shards = (one for name, one in trainer.model.named_parameters() if name.endswith("_flat_param"))
assert 2 * sum(one.numel() for one in shards) == whole
