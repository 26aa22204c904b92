# /// script
# requires-python = ">=3.10"
# dependencies = ["torch", "numpy<2", "transformers"]
#
# [tool.firstbad]
# package = "torch"
# ///
"""With flash attention, models train and generate as they do with eager attention."""

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM

SIZES = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}
KINDS = {"llama": {}, "mistral": {"sliding_window": 4}}
if hasattr(transformers, "Gemma2Config"):
    KINDS["gemma2"] = {"head_dim": 8, "attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 8}
RELEASE = tuple(map(int, transformers.__version__.split(".")[:2]))


def built(kind, attention):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, pad_token_id=0, **SIZES, **KINDS[kind])
    if kind == "mistral" and attention == "eager" and RELEASE < (4, 56):
        config.sliding_window += 1  # these releases ask flash-attn for one token too many
    options = {"attn_implementation": attention, "torch_dtype": torch.float16}
    return AutoModelForCausalLM.from_config(config, **options).cuda()


def close(got, wanted):
    assert (got - wanted).float().norm() < 0.03 * wanted.float().norm(), kind


ids = torch.randint(3, 64, (2, 10), generator=torch.Generator().manual_seed(0)).cuda()
mask = torch.ones_like(ids)
mask[0, :3] = 0
labels = ids.masked_fill(mask.roll(1, 1) * mask == 0, -100)
for kind in KINDS:
    flash, eager = models = [built(kind, one) for one in ("flash_attention_2", "eager")]
    for given in ({}, {"attention_mask": mask}):
        outs = [model(ids, labels=labels, **given) for model in models]
        close(*(out.logits[mask.bool()] for out in outs))
        weights = [model.model.layers[0].self_attn.k_proj.weight for model in models]
        close(
            *(torch.autograd.grad(out.loss, one)[0] for out, one in zip(outs, weights, strict=True))
        )
    if RELEASE >= (4, 44):
        packed = flash(ids.view(1, 20), position_ids=torch.arange(20).cuda()[None] % 10)
        close(packed.logits.view(2, 10, -1), eager(ids).logits)
    # Before 4.53, Gemma 2 hands flash-attn the mask of a static cache, and reads out of bounds.
    if kind != "gemma2" or RELEASE >= (4, 53):
        more = {"return_dict_in_generate": True, "output_scores": True, "max_new_tokens": 3}
        made = flash.generate(ids, attention_mask=mask, **more)
        if kind == "llama" or RELEASE >= (4, 56):
            close(made.scores[-1][1], eager(made.sequences[1:, :-1]).logits[0, -1])
    optimizer, losses = torch.optim.SGD(flash.parameters(), 0.1), []
    for _ in range(3):
        losses.append(flash(ids, attention_mask=mask, labels=labels).loss)
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    assert losses[-1] < losses[0], losses
