"""What the rules for small configs cannot know. Each key is a pattern for whole model types."""

_BERT = {"model_type": "bert"}
_DECODER = {"model_type": "bert", "is_decoder": True, "add_cross_attention": True}
_ROPE = {"rope_type": "default", "rope_theta": 10000.0}
_SECTIONS = {**_ROPE, "mrope_section": [2, 3, 3]}

STARTS = {
    "(conditional_|dab-|deformable_)?detr|table-transformer": {
        "use_timm_backbone": False,
        "use_pretrained_backbone": False,
        "backbone": None,
        "backbone_config": {"model_type": "resnet", "out_features": ["stage2", "stage3", "stage4"]},
    },
    "gemma4(_unified)?": {"vision_config": {}},
    "autoformer|informer|time_series_transformer": {"prediction_length": 8, "num_time_features": 1},
    "encoder-decoder": {"encoder": _BERT, "decoder": _DECODER},
    "vision-encoder-decoder": {"encoder": {"model_type": "vit"}, "decoder": _DECODER},
    "speech-encoder-decoder": {"encoder": {"model_type": "wav2vec2"}, "decoder": _DECODER},
    "vision-text-dual-encoder": {"vision_config": {"model_type": "vit"}, "text_config": _BERT},
}
"""Arguments without which there is no default config, or none that needs no further package."""

_MISSING = {
    "blip-2|instructblip": {"image_token_index": 199},
    "blt": {"num_hidden_layers": 2},
    "chameleon|emu3": {"vocabulary_map": {"<image>": 199, "<|extra_200|>": 198}},
    "cohere_compass_text": {
        "rope_parameters": {"full_attention": {**_ROPE, "mrope_section": [3, 3, 2]}}
    },
    "dbrx": {"attn_config": {"rope_theta": 10000.0, "clip_qkv": 8.0}},
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense", "sparse"]},
    "diffusion_gemma_text": {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 32},
    "esm": {"vocab_size": 33, "pad_token_id": 1, "mask_token_id": 32},
    "instructblipvideo": {"video_token_index": 199},
    "jamba|zamba": {"use_mamba_kernels": False},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "mllama_text_model": {"rope_scaling": _ROPE},
    "moonshine_streaming": {"num_key_value_heads": 2},
    "qwen2(_5)?_vl": {"video_token_id": 197, "vision_start_token_id": 198, "image_token_id": 199},
    "qwen(2_5|3)_omni(_moe)?_thinker": {"vision_start_token_id": 199},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 16,
        "indexer_budget": 8,
        "indexer_compress_ratio": 2,
    },
    "step3p5": {"sliding_window": 8},
    "t5gemma2_text": {"dropout_rate": 0.0},
    "voxtral": {"audio_token_id": 199, "audio_config": {"intermediate_size": 128}},
    "xmod": {"default_language": "en_XX"},
}
_DEPENDENT = {
    # Positions in time, height and width share a head.
    "(qwen2(_5)?_vl|qwen2_5_omni|glm(4v|_image|_ocr)|paddleocr_vl|cosmos3_edge|hy_v4_vl)_text": {
        "rope_scaling": _SECTIONS,
        "rope_parameters": _SECTIONS,
    },
    "qwen2(_5)?_vl": {"rope_scaling": _SECTIONS},
    "glm4v_moe_text": {"rope_parameters": {"mrope_section": [2, 1, 1]}},
    "ernie4_5_vl_moe_text": {"rope_parameters": {"mrope_section": [3, 3, 2]}},
    "hunyuan_vl_text": {"rope_parameters": _SECTIONS},
    "align": {"projection_dim": 8},
    "aria": {"projector_patch_to_query_dict": {16: 4}},
    "autoformer": {"label_length": 4, "moving_average": 3},
    "bamba": {"attn_layer_indices": [1], "mamba_n_heads": 4},
    "bros": {
        "dim_bbox_sinusoid_emb_2d": 16,
        "dim_bbox_sinusoid_emb_1d": 2,
        "dim_bbox_projection": 16,
    },
    "clap_audio_model": {"hidden_size": 256},
    "efficientnet|align_vision_model": {
        "width_coefficient": 0.025,
        "depth_coefficient": 0.2,
        "hidden_dim": 32,
    },
    "falcon_h1": {"mamba_d_head": 16},
    "gemma3|shieldgemma2|t5gemma2_encoder": {"mm_tokens_per_image": 4},
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "glm5_next_text": {"index_kpool": 2},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"], "mamba_n_heads": 4},
    "instructblip(video)?": {"num_query_tokens": 4},
    "layoutlmv3": {"coordinate_size": 6, "shape_size": 4, "input_size": 64},
    "llava_(next|next_video|onevision)": {"image_grid_pinpoints": [[56, 56]]},
    "mamba2": {"num_heads": 4},
    "molmo[23]_adapter": {"vision_feature_layer": [1, 0]},
    "reformer": {"axial_pos_embds_dim": [16, 16], "axial_pos_shape": [2, 4], "hash_seed": 0},
    "sam(_hq)?": {"prompt_encoder_config": {"image_embedding_size": 4}},
    "sam(_hq)?_vision_model": {"num_pos_feats": 16},
    "seggpt": {"merge_index": 0, "image_size": [128, 64]},
    "superglue": {"gnn_layers_types": ["self", "cross"]},
    "superpoint": {"max_keypoints": 16},
    "transfo-xl": {"cutoffs": [64, 128], "div_val": 1},
    "vibevoice_acoustic_tokenizer.*": {"num_filters": 2},
    "vipllava": {"vision_feature_layers": [-2, -1]},
    "zamba": {
        "num_hidden_layers": 3,
        "layers_block_type": ["mamba", "hybrid", "hybrid"],
        "attention_hidden_size": 64,
        "attention_head_dim": 32,
    },
}
CHANGES = [*_MISSING.items(), *_DEPENDENT.items()]
"""Defaults that are missing, and sizes that follow from others. They also hold in parts."""
