"""A student and its teacher: from a batch to the losses of Anchor-Align."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint as recomputed

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.blocks import compile_blocks, wrap_blocks
from anchor_align_ros.model.bridge_head import BridgeHead
from anchor_align_ros.model.checkpoint import Checkpoint
from anchor_align_ros.model.interfaces import Backbone, HiddenStates
from training.trainer.adapters import adapters_off, add_adapters
from training.trainer.losses import Totals, action_loss, align_loss, anchor_loss, goal_loss, recall_loss
from training.trainer.recipe import SCRATCH, Recipe
from training.trainer.samples import Batch

LOSS_NAMES = ("action", "anchor", "align", "recall", "goal")


class Outputs(NamedTuple):
    losses: Tensor  # unweighted shares, in the order of LOSS_NAMES
    actions: Tensor
    word_logits: Tensor | None  # (batch, the six direction words)


def direction_word_ids(student: Checkpoint) -> list[int]:
    if (ids := student.direction_word_ids()) is None and student.direction:
        split = [word for word in student.direction.words if len(student.tokenizer.encode_answer(word)) != 1]
        raise CheckpointError(
            f"The align loss needs each direction to be one token, but this tokenizer splits {', '.join(split)}. "
            "Start from another model, or use --method anchor."
        )
    return ids or []


class Objective(nn.Module):
    """It takes over the student's model. Without a `teacher`, that is the student with its adapters off."""

    word_ids: Tensor

    def __init__(self, student: Checkpoint, teacher: Backbone | None, recipe: Recipe, dtype: torch.dtype):
        super().__init__()
        self.model, self.teacher, self._dtype = student.model, teacher, dtype
        self.register_buffer("word_ids", torch.tensor(direction_word_ids(student), dtype=torch.long), persistent=False)
        backbone = self.model.backbone
        self.model.requires_grad_(True)
        backbone.requires_grad_(recipe.tune == "all" and recipe.method != "frozen")
        self._adapters = add_adapters(backbone, recipe.lora_rank, recipe.lora_alpha) if recipe.has_adapters else []
        backbone.action_queries.requires_grad_(True)
        if teacher is not None:
            teacher.requires_grad_(False)
        for table in backbone.token_tables() if recipe.start != SCRATCH else []:
            table.requires_grad_(False)  # the align loss speaks through the frozen output layer
        for module in self.modules():
            for parameter in module.parameters(recurse=False):
                # Trained weights stay in float32, where a small step is not rounded away.
                parameter.data = parameter.data.to(torch.float32 if parameter.requires_grad else dtype)
        if recipe.compile:
            compile_blocks(self)
        if recipe.gradient_checkpointing:
            wrap_blocks(
                self, lambda forward: partial(recomputed, forward, use_reentrant=False, preserve_rng_state=False)
            )
        self._anchor_loss = torch.compile(anchor_loss, dynamic=False) if recipe.compile else anchor_loss
        self.has_teacher = teacher is not None or recipe.has_adapters
        self._head_noise, self._losses = recipe.head_noise, set(recipe.loss_weights)

    def train(self, mode: bool = True) -> "Objective":
        super().train(mode)
        if isinstance(self.model.head, BridgeHead):
            self.model.head.start.train(mode and self._head_noise)
        return self

    def forward(self, batch: Batch, totals: Totals, with_teacher: bool) -> Outputs:
        anchor = align = recall = goal = batch.state.new_zeros(())
        word_logits = None
        with torch.autocast(batch.state.device.type, self._dtype, self._dtype != torch.float32, cache_enabled=False):
            taught = self._teacher_states(batch) if with_teacher else None
            states = self.model.backbone(batch.frames, batch.prompt_ids, batch.prompt_lengths)
            head, token = self.model.head, self.model.state_token(states, batch.state)
            errors = head.errors(states, token, batch.actions, batch.noise)
            # A head with a loss of its own makes actions only for validation.
            actions = head(states, token, batch.state).float() if errors is None or not self.training else batch.actions
            if taught is not None:
                anchor = self._anchor_loss(states, taught, totals)
            if len(self.word_ids):
                logits = self.model.direction_logits(states, states.last_prompt_position)
                align = align_loss(logits, batch.directions, self.word_ids, totals)
                word_logits = logits[:, self.word_ids].detach()
            if "recall" in self._losses:
                recall = recall_loss(self.model.backbone, states, batch.telling_ids, totals)
            if "goal" in self._losses:
                goal = goal_loss(states, batch.goals, totals)
        action = action_loss(actions, batch.actions, totals) if errors is None else errors.sum() / totals.samples
        losses = torch.stack([action, anchor, align, recall, goal])
        return Outputs(losses, actions.detach(), word_logits)

    @torch.no_grad()
    def _teacher_states(self, batch: Batch) -> HiddenStates:
        with adapters_off(self._adapters if self.teacher is None else []):
            return (self.teacher or self.model.backbone)(batch.frames, batch.prompt_ids, batch.prompt_lengths)
