"""Makes a model name its direction in the same pass that gives its actions."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from anchor_align_ros.model.checkpoint import Checkpoint
from anchor_align_ros.model.interfaces import HiddenStates, take_positions


@torch.no_grad()
def append_word_logits(checkpoint: Checkpoint) -> None:
    """The model's actions become flat, and are followed by the six words' logits if it has learnt them."""
    model, word_ids = checkpoint.model, checkpoint.direction_word_ids()
    actions: Callable[[HiddenStates, Tensor], Tensor] = model.actions
    if word_ids is None or model.align_projector is None or checkpoint.direction is None:
        model.align_projector = None
    else:
        # Six rows of the output layer, folded into the projector, in place of the whole vocabulary's.
        rows, projector = model.backbone.token_tables()[-1].weight[word_ids].float(), model.align_projector
        projector.weight, projector.bias = (nn.Parameter(rows @ each.float()) for each in projector.parameters())
    back = checkpoint.direction.positions_before_last if checkpoint.direction else 0

    def answer(states: HiddenStates, state: Tensor) -> Tensor:
        parts = [actions(states, state).flatten(1)]
        if model.align_projector is not None:
            read_out = take_positions(states.layers[-1], states.last_prompt_position[:, None] - back)
            parts.append(model.align_projector(read_out[:, 0]).float())
        return torch.cat(parts, dim=1)

    model.actions = answer  # type: ignore[method-assign]
