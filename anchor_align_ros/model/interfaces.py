"""What a backbone and an action head owe each other."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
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
    is_capturable = True  # as a CUDA graph
    action_queries: nn.Embedding

    @abstractmethod
    def forward(self, frames: Tensor, prompt_ids: Tensor, prompt_lengths: Tensor) -> HiddenStates:
        """Frames are (batch, cameras, height, width, RGB) uint8; prompts are padded on the right.

        No state that a head reads may depend on the padding. If it `is_capturable`, no shape may depend
        on a tensor's values.
        """

    @abstractmethod
    def token_tables(self) -> list[nn.Embedding]:
        """The input's, and then the output's if that is another."""

    @abstractmethod
    def blocks(self) -> Iterator[nn.Module]:
        """Its transformer blocks, which hold nearly all of its work."""

    def token_logits(self, states: Tensor) -> Tensor:
        """The output layer: (..., width) to (..., vocabulary)."""
        return F.linear(states, self.token_tables()[-1].weight.to(states.dtype))

    def embed_prompt_and_queries(self, prompt_ids: Tensor, prompt_lengths: Tensor) -> Tensor:
        """Queries follow each prompt's own end, so padding comes last, where causal attention hides it."""
        queries = self.action_queries.weight[:-1]  # nothing reads the last one
        prompt = self.token_tables()[0](prompt_ids).to(queries.dtype)
        table = torch.cat([prompt, queries.expand(len(prompt), -1, -1)], dim=1)
        slots = torch.arange(table.shape[1], device=table.device)
        padding = (prompt_ids.shape[1] - prompt_lengths)[:, None]
        rows = slots + padding * (slots >= prompt_lengths[:, None])
        return take_positions(table, rows.clamp(max=table.shape[1] - 1))

    def read_positions(self, scene_tokens: int, prompt_lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Those of the actions, and that of the last prompt token.

        The released heads were trained on a slice that starts one place early: it has the last prompt token, but not
        the last query.
        """
        last = scene_tokens + prompt_lengths - 1
        return last[:, None] + torch.arange(self.action_queries.num_embeddings, device=last.device), last


class ActionHead(nn.Module, ABC):
    noise_size = 0  # how many standard normal numbers `errors` takes for each sample

    @abstractmethod
    def forward(self, states: HiddenStates, state_token: Tensor, state: Tensor) -> Tensor:
        """Normalised actions, (batch, chunk steps, action size). `state_token` is `state` at the language's width."""

    def errors(self, states: HiddenStates, state_token: Tensor, true: Tensor, noise: Tensor) -> Tensor | None:
        """What training minimises for each sample, if that is not the mean absolute error of its actions."""
        return None
