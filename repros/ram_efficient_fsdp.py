# /// script
# requires-python = ">=3.10"
# dependencies = ["transformers", "accelerate", "torch"]
#
# [tool.firstbad]
# title = "RAM-efficient FSDP loading fills the memory of every rank"
# source = "https://github.com/huggingface/transformers/issues/43749"
# package = "transformers"
# good = "4.57.6"
# bad = "5.0.0"
# hold = ["torch==2.7.1"]
# ranks = 2
# launcher = "accelerate"
# launcher-args = [
#     "--use_fsdp", "--fsdp_version", "2", "--fsdp_reshard_after_forward", "true",
#     "--fsdp_cpu_ram_efficient_loading", "true",
# ]
# expect = "AssertionError: rank 1 grew by"
# ///
"""Only the first rank may hold the weights while a model is loaded for FSDP."""

import resource

from accelerate import Accelerator
from transformers import LlamaConfig, LlamaForCausalLM


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


accelerator = Accelerator()
if accelerator.is_main_process:
    LlamaForCausalLM(
        LlamaConfig(
            vocab_size=32,
            hidden_size=1024,
            intermediate_size=2048,
            num_hidden_layers=6,
            num_attention_heads=8,
        )
    ).save_pretrained("model")
accelerator.wait_for_everyone()

before = peak_mb()
model = LlamaForCausalLM.from_pretrained("model")
grown, size = peak_mb() - before, model.num_parameters() * 4 / 2**20
message = f"rank {accelerator.process_index} grew by {grown:.0f} MB for a model of {size:.0f} MB"
accelerator.wait_for_everyone()
assert accelerator.is_main_process or grown < size / 2, message
