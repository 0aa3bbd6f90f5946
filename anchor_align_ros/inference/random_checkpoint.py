"""A checkpoint with random weights, so that benchmarks need no download."""

from dataclasses import replace

import torch

from anchor_align_ros.inference.inputs import question
from anchor_align_ros.inference.policy import Policy
from anchor_align_ros.model.checkpoint import Checkpoint
from anchor_align_ros.model.config import LanguageConfig, ModelConfig, TowerConfig
from anchor_align_ros.model.statistics import Bounds, Statistics
from anchor_align_ros.model.tokenizer import SYSTEM_TURN, ChatTokenizer
from anchor_align_ros.model.vla import AnchorAlignModel
from anchor_align_ros.robot.profile import Profile


def random_checkpoint(config: ModelConfig, instruction: str) -> Checkpoint:
    """Stored in bfloat16, as the released ones are. Each word of `instruction` is one token."""
    model = AnchorAlignModel.without_weights(config)
    generator = torch.Generator().manual_seed(0)
    weights = {}
    for name, placeholder in model.state_dict().items():
        shape = placeholder.shape
        # These scales keep activations near 1, away from the denormal numbers that slow a CPU.
        spread = shape[-1] ** -0.5 if len(shape) > 1 else 0.1
        centre = 1.0 if len(shape) == 1 and name.endswith("weight") else 0.0
        empty = torch.empty(shape, dtype=torch.bfloat16)
        weights[name] = empty.uniform_(centre - spread, centre + spread, generator=generator)
    model.load_state_dict(weights, assign=True)

    tokenizer = ChatTokenizer.learnt_from([question(instruction)], SYSTEM_TURN)

    action, proprio = (Bounds(q01=(-1,) * size, q99=(1,) * size) for size in (config.action_size, config.state_size))
    return Checkpoint(model, tokenizer, Statistics(action=action, proprio=proprio), "random", profile=None)


def small_random_policy(profile: Profile) -> Policy:
    """It takes a few milliseconds, so that a benchmark times the simulator."""
    config = ModelConfig(
        towers=(TowerConfig(32, 1, 2, 64, patch_px=16),),
        language=LanguageConfig(32, 2, 2, 2, 64, vocabulary=512),
        image_px=96,
        action_queries=4,
        head_heads=2,
    )
    return Policy(replace(random_checkpoint(config, "pick"), profile=profile), torch.device("cpu"), "float32")
