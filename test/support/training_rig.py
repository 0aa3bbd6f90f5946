"""Small datasets, base models and recipes for the trainer's tests."""

import json

import numpy as np
import torch
from safetensors.torch import load_file

from anchor_align_ros.inference.inputs import question
from anchor_align_ros.model.tokenizer import SYSTEM_TURN, ChatTokenizer
from anchor_align_ros.observation.pixels import encode_jpeg
from anchor_align_ros.robot.directions import DIRECTION_WORDS
from anchor_align_ros.robot.profile_files import load_profile
from training.episodes import Episode
from training.rlds import layout
from training.rlds.records import find_records, write_record
from training.rlds.writer import write_dataset
from training.trainer.recipe import load_recipe

import small_checkpoint

INSTRUCTIONS = ("lift the cup", "put the small red block on the plate")
STEPS, SIZE_PX = 12, 32
QUIET = {"trackers": [], "workers": 0, "validation_samples": 4, "device": "cpu", "precision": "float32"}
TINY_MODEL = {"image_px": SIZE_PX, "patch_px": 16, "width": 16, "heads": 2, "tower_depth": 1, "depth": 2}


def write_data(folder, profile="xarm7", seed=0, episodes=4, edit=lambda number, actions: actions, name="cups"):
    """Episode N moves along direction N, but every fourth stands still. One more episode is held out."""
    profile = load_profile(profile).model_copy(update={"image_size_px": SIZE_PX})
    random, state_size, action_size = (
        np.random.default_rng(seed),
        *map(len, (profile.state.channels, profile.action.channels)),
    )
    folder.mkdir(parents=True)
    with (records := folder / "records").open("wb") as file:
        for number in range(episodes + 1):
            actions = random.normal(0, 1e-4, (STEPS, action_size))
            actions[:, number // 2 % 3] += 0 if number % 4 == 3 else 0.01 * (-1) ** number
            actions = actions.cumsum(axis=0) if profile.action.space == "joints" else actions
            actions[:, profile.gripper_indices] = np.arange(STEPS)[:, None] < 6
            states = random.normal(size=(STEPS, state_size))
            episode = Episode(
                INSTRUCTIONS[number % 2], states, edit(number, actions), {}, "bag", number, np.arange(STEPS)
            )
            jpegs = {
                camera: [encode_jpeg(random.integers(0, 256, (SIZE_PX, SIZE_PX, 3), np.uint8)) for _ in range(STEPS)]
                for camera in profile.camera_names
            }
            write_record(file, layout.encode_episode(episode, jpegs))
    places = find_records(records)
    supplement = layout.Supplement(format_version=1, profile=profile)
    write_dataset(folder, name, {"train": places[:-1], "val": places[-1:]}, supplement)
    records.unlink()
    return folder


def prismatic_parts():
    """A small VLM under the names that Prismatic saves, part by part."""
    width, towers = small_checkpoint.WIDTH, {"featurizer": (16, 2, 64), "fused_featurizer": (32, 2, 119)}
    shapes = {name: shape for name, shape in small_checkpoint.backbone_shapes().items() if name.startswith("language")}
    shapes["language_model.model.embed_tokens.weight"] = (512, width)
    for tower, sizes in towers.items():
        shapes |= small_checkpoint.tower_shapes(tower, *sizes)
    for index, shape in ((0, (192, 48)), (2, (width, 192)), (4, (width, width))):
        shapes |= {f"projector.projector.{index}.weight": shape, f"projector.projector.{index}.bias": shape[:1]}
    parts = {"vision_backbone": {}, "llm_backbone": {}, "projector": {}}
    for name, tensor in small_checkpoint.tensors_of(shapes).items():
        name = name.replace("language_model.", "llm_backbone.llm.").replace(".scale_factor", ".gamma")
        name = name.replace(".featurizer.", ".dino_featurizer.").replace(".fused_featurizer.", ".siglip_featurizer.")
        part, _, rest = name.partition(".")
        parts[part][rest] = tensor.float()
    parts["llm_backbone"]["llm.lm_head.weight"] = parts["llm_backbone"]["llm.model.embed_tokens.weight"]
    return parts


def write_base(folder, words=DIRECTION_WORDS, parts=None):
    (folder / "checkpoints").mkdir(parents=True)
    torch.save({"model": parts or prismatic_parts()}, folder / "checkpoints/step-000001-epoch-01-loss=0.5.pt")
    ChatTokenizer.learnt_from([*map(question, INSTRUCTIONS), *words], SYSTEM_TURN).save(folder)
    return folder


def lora_settings(base, data, **changes):
    small = {"lora_rank": 4, "lora_alpha": 8, "steps": 2, "batch_size": 4, "learning_rate": 1e-2}
    return QUIET | small | {"start": str(base), "data": [str(data)]} | changes


def lora_recipe(base, data, **changes):
    return load_recipe("xarm7", lora_settings(base, data, **changes))


def scratch_settings(data, **changes):
    small = {"model": TINY_MODEL, "steps": 4, "batch_size": 4, "warmup_steps": 1, "head_noise": True}
    return QUIET | small | {"data": [str(data)]} | changes


def scratch_recipe(data, **changes):
    return load_recipe("demo", scratch_settings(data, **changes))


def as_options(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={json.dumps(value)}")]


def trained_weights(folder):
    trained = folder / "trained.safetensors"
    return load_file(trained if trained.exists() else folder / "model.safetensors")


def metrics(run, key):
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return {line["step"]: line[key] for line in lines if key in line}
