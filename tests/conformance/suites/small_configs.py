"""Make small configs for one of transformers' model types, from its default config.

No one rule suits every architecture, so there are several, and the first that trains is used.
"""

import copy
import re
from dataclasses import dataclass

from small_exceptions import CHANGES, STARTS
from transformers import CONFIG_MAPPING

VOCABULARY = 256
FIRST_SPECIAL = 200
"""Special tokens with larger ids are numbered again from here."""


def _named(pattern):
    return re.compile(pattern).search


_is_depth = _named(
    r"^(depth|layers|n_layer|num_blocks|num_layers_per_stack|num_self_attends_per_block)$"
    r"|^(?!.*(shared|dense|window|nextn|mtp|extract|every|skip))\w+_layers$"
)
_is_stage_depths = _named(r"depths$|num_blocks$|numb_of_layers$|block_repeats$|attn_blocks$")
_is_layer_indices = _named(r"(ind(ices|exes)|idxs?|_layers|layer_ids|hook_ids|feature_layer)$")
_is_heads = _named(r"(^|_)heads?(_per_(layer|stage))?$|query_groups$")
_is_shared_heads = _named(r"key_value|kv_")
_is_head_width = _named(
    r"head_?dim$|^(d_kv|d_head|dim_head|kv_channels)$|_(d|dim)_head$|(attention_|^)head_size$"
)
_is_width = _named(
    r"(size|dim|dimension|channel|width|rank|unit|filter|feature)s?(_(list|mlp|global))?$"
    r"|^(n_embd|d_\w+|dff|dim_\w+)$|_d_(ssm|state)$|dim_per_stage$|^upsample_groups$|per_layer_input$"
)
_is_no_width = _named(
    r"(image|img|crop|patch|window|kernel|chunk|block|frame|spec|context|grid|input|mask|feat)"
    r"_sizes?$|feature_sizes$|^feature_size$|input_dim$|vocab|codebook_size|position_embedding_size"
)
_is_vocabulary = _named(r"vocab(_size)?(_per_layer_input|_base)?$|codebook_size$|^num_embeddings$")
_is_token = _named(r"(token|_patch|_start|_end|_col|_res|_newline|[be]os|pad)_(ids?|index)$")
_is_chance = _named(r"drop(?!_tokens)|jitter")
_LIMITS = {
    r"^(n|num|moe_num|zero)_(\w+_)?experts?$|expert_num$": 4,
    r"experts_per_tok|top_?k(_experts)?$|^moe_k$|^n_group$|(attn|expert)_layer_period$": 2,
    r"^topk_group$|^num_expert_group$": 1,
    r"first_k_dense|dense_layers$|_layer_offset$|n_groups$|ngroups$": 1,
    r"^(mamba_)?chunk_size$|^sliding_window(_size)?$|^attention_window$|^rotary_dim$": 8,
    r"state_size$|d_state$|queries$|num_denoising|num_proposals": 8,
    r"max_source_positions|train_num_points|num_latents": 32,
    r"max_position_embeddings$|^n_positions$|^n_ctx$|^max_seq_len$": 512,
    r"^(num_codebooks|n_codebooks|num_quantizers|hc_sinkhorn_iters|sinkhorn_iterations)$": 4,
}


@dataclass
class Rule:
    width: int = 0
    """What every width becomes, with two heads. This keeps equal widths equal."""
    divisor: int = 1
    """Or what it is divided by, with the heads left as they are. This keeps ratios too."""
    keeps_counts: bool = False
    """Whether to leave the numbers of layers and of tokens."""


RULES = (Rule(width=32), Rule(divisor=8), Rule(width=128), Rule(width=32, keeps_counts=True))


def small_config(model_type, rule):
    kind = CONFIG_MAPPING[model_type]
    default = kind(**_listed(STARTS.items(), model_type))
    return kind.from_dict(_shrunk(default.to_dict(), rule, tokens={}))


def _shrunk(config, rule, tokens):
    config = {**config, **({} if rule.keeps_counts else _fewer_layers(config))}
    small = {}
    for key, value in config.items():
        if isinstance(value, dict):
            small[key] = value if "2" in key and "label" in key else _shrunk(value, rule, tokens)
        else:
            small[key] = _each(value, lambda one, key=key: _number(key, one, config, rule, tokens))
    small.pop("per_layer_config", None)  # which the config makes anew from its layers' kinds
    if "qk_head_dim" in small:
        small["qk_head_dim"] = small["qk_nope_head_dim"] + small["qk_rope_head_dim"]
    small |= {key: value for key, value in _missing(small).items() if small.get(key, 0) is None}
    return _merged(small, _listed(CHANGES, config.get("model_type", "")))


def _missing(config):
    """Return values for settings that some defaults leave as None, though the model needs them."""
    values = {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2}
    width, heads = config.get("hidden_size"), config.get("num_attention_heads")
    if type(width) is type(heads) is int:
        values |= {"head_dim": width // heads, "num_key_value_heads": heads}
    return values


def _listed(table, model_type):
    rows = [row for pattern, row in table if re.fullmatch(pattern, model_type)]
    return copy.deepcopy({key: value for row in rows for key, value in row.items()})


def _merged(config, changes):
    if not (isinstance(config, dict) and isinstance(changes, dict)):
        return changes
    return config | {key: _merged(config.get(key), value) for key, value in changes.items()}


def _each(value, change):
    if isinstance(value, (list, tuple)):
        return type(value)(_each(one, change) for one in value)
    return change(value) if type(value) in (int, float) else value


def _number(key, value, config, rule, tokens):
    key = str(key)
    if isinstance(value, float):
        # Dropout still runs its kernels, but drops nothing, so that devices can be compared.
        return min(value, 1e-12) if _is_chance(key) else value
    if not rule.keeps_counts:
        if _is_token(key) and value >= FIRST_SPECIAL:
            return tokens.setdefault(value, FIRST_SPECIAL + len(tokens))
        if _is_vocabulary(key):
            return min(value, VOCABULARY)
    if key in ("image_size", "img_size"):
        patch = config.get("patch_size")
        return min(value, 4 * patch if type(patch) is int and patch > 8 else 64)
    if _is_stage_depths(key) and isinstance(config[key], (list, tuple)):
        return min(value, 1)
    if key == "top_k" and "do_sample" in config:  # of generation, not of experts
        return value
    for pattern, limit in _LIMITS.items():
        if re.search(pattern, key):
            return min(value, limit)
    is_width = _is_width(key) and not _is_no_width(key)
    if not rule.width:
        divides = (is_width or _is_head_width(key)) and value >= 32 and not value % rule.divisor
        return value // rule.divisor if divides else value
    if _is_head_width(key):
        return min(value, rule.width // 2)
    if _is_heads(key):
        is_grouped = _is_shared_heads(key) and value != config.get("num_attention_heads", value)
        return min(value, 1 if is_grouped else 2)
    return min(value, rule.width) if is_width else value


def _fewer_layers(config):
    """Keep two layers, or as many as it takes to have one of each kind and each that is read."""
    depths = {k: v for k, v in config.items() if type(v) is int and _is_depth(str(k)) and v > 2}
    if not depths:
        return {}
    depth = depths.get("num_hidden_layers", max(depths.values()))
    lists = {k: v for k, v in config.items() if isinstance(v, (list, tuple)) and v}
    per_layer = {k: v for k, v in lists.items() if len(v) == depth and "conv_" not in k}
    kinds = [v for k, v in per_layer.items() if isinstance(v[0], str) and k != "stage_names"]
    rows = list(zip(*kinds, strict=True))
    kept = {rows.index(row) for row in rows}
    read = {k: v for k, v in lists.items() if _is_layer_indices(k) and type(v[0]) is int}
    read = {k: v for k, v in read.items() if k not in per_layer or len(set(v)) == depth}
    count = min(depth, max(2, len(kept), *(len(v) for v in read.values() if len(v) <= 4)))
    kept = sorted([*kept, *(at for at in range(depth) if at not in kept)][:count])
    changed = {key: min(value, count) for key, value in depths.items()}
    changed |= {key: [value[at] for at in kept] for key, value in per_layer.items()}
    changed |= {key: list(range(count))[-len(value) :] for key, value in read.items()}
    if "out_indices" in read and "stage_names" in config:  # of a backbone, whose stem is 0
        changed |= {"out_indices": [at + 1 for at in changed["out_indices"]], "out_features": None}
    return changed
