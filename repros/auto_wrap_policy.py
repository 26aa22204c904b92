# /// script
# requires-python = ">=3.9"
# dependencies = ["accelerate", "transformers", "torch"]
#
# [tool.firstbad]
# title = "The FSDP plugin cannot find a model's default layers to wrap"
# source = "https://github.com/huggingface/accelerate/pull/3075"
# package = "accelerate"
# good = "0.33.0"
# bad = "0.34.0"
# hold = ["torch==2.3.0"]
# expect = 'ValueError: Could not find the transformer layer class \w in the model'
# expect-in = "set_auto_wrap_policy"
# ///
"""The FSDP plugin must find the layers to wrap from the model's own list of them."""

import os

from accelerate import FullyShardedDataParallelPlugin, PartialState
from transformers import LlamaConfig, LlamaForCausalLM

# Only the policy is built and nothing is sharded, so one process without a GPU will do.
os.environ["FSDP_AUTO_WRAP_POLICY"] = "TRANSFORMER_BASED_WRAP"
os.environ["FSDP_SYNC_MODULE_STATES"] = "false"
PartialState(cpu=True)

model = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
)
plugin = FullyShardedDataParallelPlugin()
plugin.set_auto_wrap_policy(model)

wraps = plugin.auto_wrap_policy(model.model.layers[0], recurse=False, nonwrapped_numel=0)
assert wraps, "decoder layers would not be wrapped"
