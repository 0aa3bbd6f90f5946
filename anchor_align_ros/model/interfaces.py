"""What a backbone and an action head owe each other."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True)
class HiddenStates:
    layers: list[Tensor]  # each language layer's output, (batch, positions, width); the last is normalised
    task_tokens: int  # this many leading positions describe the scene
    action_positions: Tensor  # (batch, queries)
    last_prompt_position: Tensor  # (batch,)


def take_positions(states: Tensor, positions: Tensor) -> Tensor:
    """(batch, positions, width) at each sample's own (batch, count) positions."""
    return states.gather(1, positions[..., None].expand(-1, -1, states.shape[-1]))


class Backbone(nn.Module, ABC):
    @abstractmethod
    def forward(self, frames: Tensor, prompt_ids: Tensor, prompt_lengths: Tensor) -> HiddenStates:
        """Frames are (batch, cameras, height, width, RGB) uint8; prompts are padded on the right.

        No state that a head reads may depend on the padding, and no shape on a tensor's values.
        """

    @abstractmethod
    def token_logits(self, states: Tensor) -> Tensor:
        """The output layer: (..., width) to (..., vocabulary)."""


class ActionHead(nn.Module, ABC):
    @abstractmethod
    def forward(self, states: HiddenStates, state_token: Tensor) -> Tensor:
        """Normalised actions, (batch, chunk steps, action size). `state_token` is (batch, width)."""
