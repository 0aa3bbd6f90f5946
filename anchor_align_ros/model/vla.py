"""The whole network, for inference and training alike."""

import torch
from torch import Tensor, nn

from anchor_align_ros.errors import CheckpointError, needs_extra
from anchor_align_ros.model.bridge_head import BridgeHead
from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.flow_head import FlowHead
from anchor_align_ros.model.interfaces import ActionHead, Backbone, HiddenStates, take_positions
from anchor_align_ros.model.layers import gelu_mlp
from anchor_align_ros.model.prismatic import PrismaticBackbone


def _backbone(config: ModelConfig) -> Backbone:
    if config.vlm is None:
        return PrismaticBackbone(config)
    with needs_extra("train"):
        from anchor_align_ros.model.vlm_backbone import BACKBONES  # transformers takes seconds to import
    return BACKBONES[config.vlm.kind](config)


class AnchorAlignModel(nn.Module):
    """Change its precision through its parameters alone: `model.bfloat16()` would round Qwen's rotary
    frequencies too, and move the actions."""

    def __init__(self, config: ModelConfig, backbone: Backbone | None = None):
        super().__init__()
        width = config.language.width
        self.config = config
        self.backbone: Backbone = backbone or _backbone(config)
        self.head: ActionHead = FlowHead(config) if config.flow else BridgeHead(config)
        self.proprio_projector = gelu_mlp(config.state_size, width, width)
        self.align_projector = nn.Linear(width, width) if config.align_projector else None

    @classmethod
    def without_weights(cls, config: ModelConfig) -> "AnchorAlignModel":
        """Takes no memory until `load_state_dict(..., assign=True)` fills it."""
        with torch.device("meta"):
            return cls(config)

    def forward(self, frames: Tensor, prompt_ids: Tensor, prompt_lengths: Tensor, state: Tensor) -> Tensor:
        """Normalised float32 actions, (batch, chunk steps, action size), from a normalised state."""
        return self.actions(self.backbone(frames, prompt_ids, prompt_lengths), state)

    def actions(self, states: HiddenStates, state: Tensor) -> Tensor:
        return self.head(states, self.state_token(states, state), state).float()

    def state_token(self, states: HiddenStates, state: Tensor) -> Tensor:
        return self.proprio_projector(state.to(states.layers[-1].dtype))

    def direction_logits(self, states: HiddenStates, positions: Tensor) -> Tensor:
        """The word that names the motion, (batch, vocabulary), read at one position of each sample."""
        if self.align_projector is None:
            raise CheckpointError("This checkpoint has no alignment projector, so it names no direction.")
        read_out = take_positions(states.layers[-1], positions[:, None])[:, 0]
        return self.backbone.token_logits(self.align_projector(read_out))
