"""Writes a small checkpoint in the authors' layout, with weights that follow from their names alone."""

import json
import zlib

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers import pre_tokenizers

WIDTH, LAYERS, HEADS, KEY_VALUE_HEADS, MLP = 32, 3, 4, 2, 48
TOWERS = {"featurizer": (16, 3, 64), "fused_featurizer": (24, 3, 89)}  # width, depth, MLP width
MERGES = ["Ġ t", "h e", "Ġt he", "Ġ a", "o u", "i n", "e r", "s t", "o n", "Ġ p", "Ġ b", "a n"]
VOCABULARY = 272
INSTRUCTION = "pick up the pink mug"
STATE = [-0.2, 0.0, 0.4, 3.1, 0.1, -0.1, 0.03, -0.03]


def frame(seed, height=256, width=256):
    """Gradients and edges under noise, so that JPEG and the resize both matter."""
    noise = np.random.PCG64(seed).random_raw(height * width * 3).reshape(height, width, 3) % 40
    y, x = np.mgrid[:height, :width]
    pattern = np.dstack([x * 200 // width, y * 200 // height, (x // (9 + seed) + y // 13) % 2 * 200])
    return (pattern + noise.astype(int)).astype(np.uint8)


def images(seed=0):
    return {"primary": frame(seed), "wrist": frame(seed + 1, 120, 160)}


def tensors_of(shapes):
    tensors = {}
    for name, shape in shapes.items():
        draws = np.random.PCG64(zlib.crc32(name.encode())).random_raw(int(np.prod(shape)))
        unit = ((draws % 65536) / 32768 - 1).reshape(shape)
        is_gain = len(shape) == 1 and not name.endswith("bias")
        is_table = name.endswith(("_token", "pos_embed", "embed_tokens.weight", "action_queries.weight"))
        scale = 0.3 if len(shape) == 1 or is_table else (3 / np.prod(shape[1:])) ** 0.5
        tensors[name] = torch.from_numpy(is_gain + unit * scale).bfloat16()
    return tensors


def _layer(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def tower_shapes(tower, width, depth, mlp):
    shapes = {"pos_embed": (1, 256, width)} | _layer("patch_embed.proj", width, 3, 14, 14) | _layer("norm", width)
    for block in (f"blocks.{index}" for index in range(depth)):
        shapes |= _layer(f"{block}.norm1", width) | _layer(f"{block}.norm2", width)
        shapes |= _layer(f"{block}.attn.qkv", 3 * width, width) | _layer(f"{block}.attn.proj", width, width)
        shapes |= _layer(f"{block}.mlp.fc1", mlp, width) | _layer(f"{block}.mlp.fc2", width, mlp)
        if tower == "featurizer":
            shapes |= {f"{block}.ls1.scale_factor": (width,), f"{block}.ls2.scale_factor": (width,)}
    if tower == "featurizer":
        shapes |= {"cls_token": (1, 1, width), "reg_token": (1, 4, width)}
    else:
        shapes |= _layer("attn_pool.q", width, width)
    return {f"vision_backbone.{tower}.{name}": shape for name, shape in shapes.items()}


def backbone_shapes():
    qwen = {"embed_tokens.weight": (VOCABULARY, WIDTH), "norm.weight": (WIDTH,)}
    key_width = WIDTH // HEADS * KEY_VALUE_HEADS
    for layer in (f"layers.{index}" for index in range(LAYERS)):
        for name, rows in (("q", WIDTH), ("k", key_width), ("v", key_width)):
            qwen |= _layer(f"{layer}.self_attn.{name}_proj", rows, WIDTH)
        qwen |= {
            f"{layer}.self_attn.o_proj.weight": (WIDTH, WIDTH),
            f"{layer}.input_layernorm.weight": (WIDTH,),
            f"{layer}.post_attention_layernorm.weight": (WIDTH,),
            f"{layer}.mlp.gate_proj.weight": (MLP, WIDTH),
            f"{layer}.mlp.up_proj.weight": (MLP, WIDTH),
            f"{layer}.mlp.down_proj.weight": (WIDTH, MLP),
        }
    shapes = {f"language_model.model.{name}": shape for name, shape in qwen.items()}
    for tower, sizes in TOWERS.items():
        shapes |= tower_shapes(tower, *sizes)
    shapes |= _layer("projector.fc1", 160, 40) | _layer("projector.fc2", WIDTH, 160)
    return shapes | _layer("projector.fc3", WIDTH, WIDTH) | {"action_queries.weight": (64, WIDTH)}


def _head_shapes(action_size, improved):
    shapes = _layer("layer_norm1", action_size * WIDTH) | _layer("fc1", WIDTH, action_size * WIDTH)
    shapes |= _layer("layer_norm2", WIDTH) | _layer("fc2", action_size, WIDTH)
    groups = ("self", "adapter", "task") if improved else ("proj",)
    for block in (f"mlp_resnet_blocks.{index}" for index in range(LAYERS)):
        shapes |= {f"{block}.gating_factor": (1,)} | _layer(f"{block}.ffn.0", WIDTH)
        for name in ("ffn.1", "q_proj", "o_proj", *(f"{kind}_{group}" for kind in "kv" for group in groups)):
            shapes |= _layer(f"{block}.{name}", WIDTH, WIDTH)
        if improved:
            shapes |= _layer(f"{block}.film_gen.0", 2 * WIDTH, WIDTH)
    return {f"module.model.{name}": shape for name, shape in shapes.items()}


def statistics(action_size=7, state_size=8):
    return {
        "action": {
            "q01": [-0.5] * (action_size - 1) + [0],
            "q99": [0.75] * (action_size - 1) + [1],
            "mask": [True] * (action_size - 1) + [False],
        },
        "proprio": {"q01": [-1] * state_size, "q99": [4] * state_size},
    }


def write_checkpoint(folder, action_size=7, state_size=8, improved=True):
    folder.mkdir(parents=True)
    save_file(tensors_of(backbone_shapes()), folder / "model.safetensors")
    for component, shapes in {
        "action_head": _head_shapes(action_size, improved),
        "proprio_projector": _layer("module.fc1", WIDTH, state_size) | _layer("module.fc2", WIDTH, WIDTH),
        "align_dir_proj": _layer("module", WIDTH, WIDTH),
    }.items():
        torch.save(tensors_of(shapes), folder / f"{component}--100_checkpoint.pt")

    tokens = sorted(pre_tokenizers.ByteLevel.alphabet()) + [merge.replace(" ", "") for merge in MERGES]
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *MERGES, ""]), encoding="utf-8")
    text_config = {
        "model_type": "qwen2",
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_VALUE_HEADS,
        "intermediate_size": MLP,
        "vocab_size": VOCABULARY,
        "rope_theta": 1e6,
        "rms_norm_eps": 1e-6,
    }
    dinov2_scale = {"mean": [0.484375, 0.455078125, 0.40625], "std": [0.228515625, 0.2236328125, 0.224609375]}
    for name, content in {
        "vocab": {token: index for index, token in enumerate(tokens)},
        "added_tokens": {"<|im_start|>": len(tokens) + 1, "<|im_end|>": len(tokens) + 2},
        "preprocessor_config": {"tvf_normalize_params": [dinov2_scale, {"mean": [0.5] * 3, "std": [0.5] * 3}]},
        "dataset_statistics": {"libero_spatial_no_noops": statistics(action_size, state_size)},
        "config": {
            "text_config": text_config,
            "timm_model_ids": ["vit_large_patch14_reg4_dinov2.lvd142m", "vit_so400m_patch14_siglip_224"],
            "timm_model_kwargs": [{"embed_dim": w, "depth": d, "num_heads": 2} for w, d, _ in TOWERS.values()],
        },
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder
