"""A checkpoint with random weights, so that benchmarks need no download."""

import torch

from anchor_align_ros.inference.inputs import question
from anchor_align_ros.model.checkpoint import Checkpoint
from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.statistics import Bounds, Statistics
from anchor_align_ros.model.tokenizer import SYSTEM_TURN, ChatTokenizer
from anchor_align_ros.model.vla import AnchorAlignModel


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
