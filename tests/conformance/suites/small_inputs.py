"""Guess a batch of two samples for a model, from its config and the names of its arguments."""

import inspect
import re
import traceback

import torch

LENGTH = 8
_ORDINARY = (22, 30)
"""The range of tokens that are in each vocabulary, and special in none."""
_ENCODED = re.compile(r"(image|audio|video|vision)_(features?|embeds|embeddings|hidden_states)$")


def setting(config, *names, default=None):
    """Return the first of these that the config has, or else that a part of it has."""
    parts = [config.to_dict()]
    for part in parts:
        for name in names:
            if part.get(name) is not None and not isinstance(part[name], dict):
                return part[name]
        inner = sorted(part, key=lambda key: not re.search("vision|audio|encoder", str(key)))
        parts += [part[key] for key in inner if isinstance(part[key], dict)]
    return default


class Guesser:
    def __init__(self, model):
        self.model, self.config = model, model.config
        self.takes = inspect.signature(model.forward).parameters

    def guesses(self):
        """Yield the kind of input beside text, if any, and the inputs. The fullest come first."""
        images = [("image", one) for one in self._images()]
        sounds = [("audio", one) for one in self._sounds()]
        for kind, media in [*images, *sounds, (None, {})]:
            inputs = {**self._others(), **media}
            yield kind, {name: value for name, value in inputs.items() if name in self.takes}

    def with_text(self, inputs, kind, places):
        """Add tokens, of which `places` in each sample stand for its image or sound."""
        tokens = _tokens((2, LENGTH))
        place = kind and setting(self.config, f"{kind}_token_id", f"{kind}_token_index")
        if kind and "image_embeds_position_mask" in self.takes:
            place, places = 3, setting(self.config, "latent_query_num")
        marks = torch.zeros_like(tokens)
        if place is not None:
            tokens = torch.cat([tokens[:, :1], torch.full((2, places), place), tokens[:, 1:]], 1)
            marks = (tokens == place).long()
        mask = torch.ones_like(tokens)
        mask[1, -1] = 0
        text = {"decoder_input_ids": _tokens(tokens.shape)}
        is_main = self.model.main_input_name == "input_ids" or hasattr(self.model, "qformer")
        if "input_ids" in self.takes and (is_main or "decoder_input_ids" not in self.takes):
            text |= {"input_ids": tokens, "attention_mask": mask, "mm_token_type_ids": marks}
            if place is not None:
                text["token_type_ids"] = marks
            text["image_embeds_position_mask"] = marks
            text["bbox"] = torch.randint(9, (*tokens.shape, 4)).sort().values
            text["qformer_input_ids"] = _tokens((2, LENGTH))
        return {**{name: one for name, one in text.items() if name in self.takes}, **inputs}

    def targets(self, inputs):
        """Yield what the model may want in order to compute its own loss, and lastly nothing."""
        name, classes = type(self.model).__name__, torch.tensor([0, 1])
        tokens = inputs.get("decoder_input_ids", inputs.get("input_ids"))
        pixels = inputs.get("pixel_values")
        if "return_loss" in self.takes:
            yield {"return_loss": True}
        elif "mask_labels" in self.takes and pixels is not None:
            masks = torch.rand(2, 2, *pixels.shape[-2:]).round()
            yield {"mask_labels": list(masks), "class_labels": [classes, classes]}
        elif "labels" not in self.takes:
            pass
        elif name.endswith("Classification"):
            yield {"labels": classes}
        elif name.endswith("ObjectDetection"):
            boxes = torch.rand(2, 2, 4) / 4 + 0.25
            yield {"labels": [{"class_labels": classes, "boxes": one} for one in boxes]}
        elif name.endswith("SemanticSegmentation") and pixels is not None:
            yield {"labels": torch.randint(2, (2, *pixels.shape[-2:]))}
        elif tokens is not None:
            yield {"labels": tokens.masked_fill(tokens >= _ORDINARY[1], -100)}
        else:
            yield {"labels": _tokens((2, 2))}
        yield {}

    def _images(self):
        names = ("pixel_values", "pixel_values_videos", "image_pixel_values", "pixel_values_images")
        names += ("hidden_states",) if "grid_thw" in self.takes else ()
        name = next((name for name in names if name in self.takes), None)
        config = getattr(self.config, "vision_config", None) or self.config
        patch = _pair(setting(config, "patch_size", "spatial_patch_size", default=16))[-1]
        colours = setting(config, "num_channels", default=3)
        height, width = _pair(setting(config, "image_size", "img_size", default=64))[-2:]
        image = (colours, height, width)
        if "flattened_patches" in self.takes:
            patches = torch.rand(2, 4, 2 + setting(config, "patch_embed_hidden_size"))
            yield {"flattened_patches": patches}
        if name is None:
            return
        if {"grid_thw", "image_grid_thw"} & self.takes.keys():
            frames = setting(config, "temporal_patch_size", "patch_temporal", default=1)
            grids = dict.fromkeys(("grid_thw", "image_grid_thw"), torch.tensor([[1, 4, 4]] * 2))
            merges = torch.tensor([2, 2])
            grids |= {"merge_sizes": merges, "image_merge_sizes": merges}
            flat = colours * patch**2
            for shape in dict.fromkeys(
                [(frames * flat,), (flat,), (2 * flat,), (colours, patch, patch)]
            ):
                yield {name: torch.randn(32, *shape), **grids}
            return
        if "spatial_shapes" in self.takes:
            yield {
                name: torch.randn(2, 16, colours * patch**2),
                "spatial_shapes": torch.tensor([[4, 4]] * 2),
                "pixel_attention_mask": torch.ones(2, 16, dtype=torch.long),
            }
        if places := {"image_position_ids", "pixel_position_ids"} & self.takes.keys():
            grid = torch.cartesian_prod(torch.arange(6), torch.arange(6)).repeat(2, 1, 1)
            yield {name: torch.rand(2, 36, colours * patch**2), places.pop(): grid}
        sizes = {"image_sizes": torch.tensor([[height, width]] * 2)}
        if "high_res_pixel_values" in self.takes:
            side = self.config.high_res_vision_config.image_size
            sizes["high_res_pixel_values"] = torch.randn(2, colours, side, side)
        if "task_inputs" in self.takes:
            sizes["task_inputs"] = torch.rand(2, setting(self.config, "task_seq_len"))
        if "prompt_masks" in self.takes:
            image = (colours, height // 2, width)
            sizes |= {
                one: torch.randn(2, *image) for one in ("prompt_pixel_values", "prompt_masks")
            }
        yield {name: torch.randn(2, *image), **sizes}
        yield {name: torch.randn(2, *image)}
        yield {name: torch.randn(2, 4, colours * patch**2)}
        yield {name: torch.randn(2, setting(config, "num_frames", default=2), *image), **sizes}

    def _sounds(self):
        if "input_values" in self.takes:
            if bins := getattr(self.config, "num_mel_bins", None):
                yield {
                    "input_values": torch.randn(
                        2, setting(self.config, "max_length", default=64), bins
                    )
                }
            yield {"input_values": torch.randn(2, 3840)}
            yield {"input_values": torch.randn(2, 1, 3840)}
        if "audio_mel" in self.takes:
            mel = torch.randn(2, 64, self.config.input_feat_size)
            yield {"audio_mel": mel, "audio_mel_mask": torch.zeros(2, 64, dtype=torch.bool)}
        if "input_features" in self.takes:
            names = ("num_mel_bins", "feature_projection_input_dim", "input_feat_per_channel")
            bins = setting(self.config, *names, "input_feat_size", "input_dim", default=80)
            frames = 2 * setting(self.config, "max_source_positions", default=32)
            mask = torch.ones(2, frames, dtype=torch.long)
            masks = {"input_features_mask": mask, "feature_attention_mask": mask}
            for shape in ((bins, frames), (frames, bins), (1, frames, bins), (frames, 4 * bins)):
                yield {"input_features": torch.randn(2, *shape), **masks}

    def _others(self):
        for name in ("latents", "hidden_states", "inputs_embeds"):
            is_needed = name in self.takes and self.takes[name].default is inspect.Parameter.empty
            if is_needed and hasattr(self.config, "hidden_size"):
                width = self.config.hidden_size
                return {name: torch.randn(2, width, width)}
        if "image_encoder_embeddings" in self.takes:
            return {"image_attention_mask": torch.ones(2, LENGTH, 2, dtype=torch.bool)}
        if "duration_labels" in self.takes:
            return {
                "duration_labels": torch.ones(2, LENGTH, dtype=torch.long),
                "spectrogram_labels": torch.randn(2, LENGTH, setting(self.config, "num_mel_bins")),
                "pitch_labels": torch.randn(2, LENGTH, 1),
                "energy_labels": torch.randn(2, LENGTH, 1),
            }
        if "visual_feats" in self.takes:
            features = torch.randn(2, 4, self.config.visual_feat_dim)
            return {"visual_feats": features, "visual_pos": torch.rand(2, 4, 4)}
        if "query_embeds" in self.takes:
            queries, seen = torch.randn(2, 2, 4, self.config.hidden_size)
            return {"query_embeds": queries, "encoder_hidden_states": seen}
        if "returns_to_go" in self.takes:
            widths = {
                "states": self.config.state_dim,
                "actions": self.config.act_dim,
                "returns_to_go": 1,
            }
            series = {name: torch.randn(2, 4, width) for name, width in widths.items()}
            return {**series, "timesteps": torch.arange(4).repeat(2, 1)}
        if "past_time_features" in self.takes:
            past = (2, self.config.context_length + max(self.config.lags_sequence))
            future = (2, self.config.prediction_length)
            return {
                "past_values": torch.randn(past),
                "past_time_features": torch.randn(*past, 1),
                "past_observed_mask": torch.ones(past),
                "future_values": torch.randn(future),
                "future_time_features": torch.randn(*future, 1),
            }
        if "past_values" not in self.takes:
            return {}
        length = setting(self.config, "context_length", default=32)
        shape = (2, length, 1) if hasattr(self.config, "num_input_channels") else (2, length)
        return {
            "past_values": torch.randn(shape),
            "past_values_padding": torch.zeros(shape, dtype=torch.long),
            "freq": torch.zeros(2, 1, dtype=torch.long),
        }


def places_wanted(error):
    """After a model has refused the number of places, read from its frames how many it wanted."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        text = frame.f_locals.get("inputs_embeds")
        for name, value in frame.f_locals.items():
            if _ENCODED.search(name) and torch.is_tensor(value) and torch.is_tensor(text):
                return value.numel() // text.shape[-1] // 2
    return None


def _tokens(shape):
    return torch.randint(*_ORDINARY, shape)


def _pair(size):
    return size if isinstance(size, (list, tuple)) else [size, size]
