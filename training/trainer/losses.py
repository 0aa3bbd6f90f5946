"""The losses. Each gives one micro-batch's share of a mean over the whole step, so that the shares of all
micro-batches and processes add up to it."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from anchor_align_ros.model.interfaces import Backbone, HiddenStates, take_positions
from anchor_align_ros.robot.directions import NO_DIRECTION

NO_TOKEN = -1


class Totals(NamedTuple):
    """Counted over a whole step. A CUDA graph takes them as tensors."""

    samples: int | Tensor
    prompt_tokens: int | Tensor
    labels: int | Tensor  # at least 1, because it divides


def action_loss(predicted: Tensor, true: Tensor, totals: Totals) -> Tensor:
    """The mean absolute error of the normalised chunks."""
    return (predicted - true).abs().mean(dim=(1, 2)).sum() / totals.samples


def anchor_loss(student: HiddenStates, teacher: HiddenStates, totals: Totals) -> Tensor:
    """The mean over all layers of MSE / (2 sigma^2), with sigma = 1, at the patches and the prompt."""
    _, positions, width = student.layers[0].shape
    last = student.last_prompt_position
    is_anchored = (torch.arange(positions, device=last.device) <= last[:, None])[..., None]
    squares = [
        torch.where(is_anchored, ours.float() - theirs, 0).square().sum()
        for ours, theirs in zip(student.layers, teacher.layers, strict=True)
    ]
    anchored_positions = totals.samples * student.task_tokens + totals.prompt_tokens
    return torch.stack(squares).mean() / (2 * width * anchored_positions)


def align_loss(logits: Tensor, directions: Tensor, word_ids: Tensor, totals: Totals) -> Tensor:
    """Cross-entropy over the whole vocabulary, among the samples that move. It is 0 if none does."""
    entropies = F.cross_entropy(logits.float(), word_ids[directions], reduction="none")
    return torch.where(directions != NO_DIRECTION, entropies, 0).sum() / totals.labels


def recall_loss(backbone: Backbone, states: HiddenStates, telling_ids: Tensor, totals: Totals) -> Tensor:
    """Cross-entropy for the first layer's queries to name the tokens that set their instruction apart.

    A model from scratch otherwise learns to ignore the instruction before it can find what that names.
    """
    queries = take_positions(states.layers[0], states.action_positions)
    surprises = -backbone.token_logits(F.rms_norm(queries, queries.shape[-1:])).float().log_softmax(-1).mean(dim=1)
    is_telling = telling_ids != NO_TOKEN
    sums = torch.where(is_telling, surprises.gather(1, telling_ids.clamp(min=0)), 0).sum(dim=1)
    return (sums / is_telling.sum(dim=1).clamp(min=1)).sum() / totals.samples


def goal_loss(states: HiddenStates, goals: Tensor, totals: Totals) -> Tensor:
    """MSE for the last layer's queries to hold, in their first channels, the state in which a gripper next acts.

    Few actions depend on which object is meant, but every step on the way to it has this goal.
    """
    queries = take_positions(states.layers[-1], states.action_positions).float()
    return (queries.mean(dim=1)[:, : goals.shape[1]] - goals).square().mean(dim=1).sum() / totals.samples
