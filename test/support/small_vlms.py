"""Small random VLMs, as transformers saves them."""

import json

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from anchor_align_ros.robot.directions import DIRECTION_WORDS

MARKERS = (
    *("<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>"),
    *("<fake_token_around_image>", "<global-img>", "<image>", "<end_of_utterance>"),
)
IMAGE_PX = 56
_TEXT = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 512}
_TEXT |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.2}
_TEXT |= dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)


def _qwen():
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    vision = {"depth": 2, "hidden_size": 16, "intermediate_size": 24, "num_heads": 2, "out_hidden_size": 32}
    return transformers.Qwen2_5_VLConfig(
        text_config=_TEXT | {"rope_parameters": rope},
        vision_config=vision | {"window_size": 28, "fullatt_block_indexes": [1], "initializer_range": 0.2},
        image_token_id=MARKERS.index("<|image_pad|>"),
        vision_start_token_id=MARKERS.index("<|vision_start|>"),
        vision_end_token_id=MARKERS.index("<|vision_end|>"),
        tie_word_embeddings=True,
    )


def _smol():
    vision = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    return transformers.SmolVLMConfig(
        text_config=_TEXT | {"model_type": "llama"},
        vision_config=vision | {"image_size": IMAGE_PX, "patch_size": 14},
        image_token_id=MARKERS.index("<image>"),
        pad_token_id=0,
        tie_word_embeddings=False,
    )


def write_vlm(folder, kind):
    torch.manual_seed(0)
    config = {"qwen2_5_vl": _qwen, "smolvlm": _smol}[kind]()
    model = transformers.AutoModelForImageTextToText.from_config(config)
    model.save_pretrained(folder, max_shard_size="100KB")  # in shards, as the real Qwen is
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(initial_alphabet=alphabet, special_tokens=list(MARKERS), show_progress=False)
    tokenizer.train_from_iterator([f"{word} {word}" for word in DIRECTION_WORDS], trainer)
    tokenizer.save(str(folder / "tokenizer.json"))
    scale = {"image_mean": [0.48, 0.46, 0.41], "image_std": [0.27, 0.26, 0.28]}
    (folder / "preprocessor_config.json").write_text(json.dumps(scale))
    return folder
