"""A student, its teacher and its optimiser: one step of Anchor-Align."""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint as recomputed

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.bridge_head import BridgeBlock, BridgeHead
from anchor_align_ros.model.checkpoint import Checkpoint
from anchor_align_ros.model.interfaces import Backbone, HiddenStates
from anchor_align_ros.model.qwen import QwenLayer
from anchor_align_ros.model.tower import TowerBlock
from training.trainer.adapters import adapters_off, add_adapters, stored_parameters
from training.trainer.feed import StepData
from training.trainer.losses import Totals, action_loss, align_loss, anchor_loss, recall_loss
from training.trainer.recipe import Recipe
from training.trainer.samples import Batch

LOSS_NAMES = ("action", "anchor", "align", "recall")


class Outputs(NamedTuple):
    losses: Tensor  # unweighted shares, in the order of LOSS_NAMES
    actions: Tensor
    word_logits: Tensor | None  # (batch, the six direction words)


def direction_word_ids(student: Checkpoint) -> list[int]:
    words = student.direction.words if student.direction else ()
    if split := [word for word in words if len(student.tokenizer.encode(word)) != 1]:
        raise CheckpointError(
            f"The align loss needs each direction to be one token, but this tokenizer splits {', '.join(split)}. "
            "Start from another model, or use --method anchor."
        )
    return [student.tokenizer.encode(word)[0] for word in words]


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
        backbone.get_submodule("action_queries").requires_grad_(True)
        if teacher is not None:
            teacher.requires_grad_(False)
            backbone.get_submodule("language.embed_tokens").requires_grad_(False)  # it is the output layer too
        for module in self.modules():
            for parameter in module.parameters(recurse=False):
                # Trained weights stay in float32, where a small step is not rounded away.
                parameter.data = parameter.data.to(torch.float32 if parameter.requires_grad else dtype)
            if isinstance(module, TowerBlock | QwenLayer | BridgeBlock):
                _tune_block(module, recipe)
        self.has_teacher = teacher is not None or recipe.has_adapters
        self._head_noise, self._recalls = recipe.head_noise, recipe.recall_weight > 0

    def train(self, mode: bool = True) -> "Objective":
        super().train(mode)
        if isinstance(self.model.head, BridgeHead):
            self.model.head.start.train(mode and self._head_noise)
        return self

    def forward(self, batch: Batch, totals: Totals, with_teacher: bool) -> Outputs:
        anchor = align = recall = batch.state.new_zeros(())
        word_logits = None
        with torch.autocast(batch.state.device.type, self._dtype, self._dtype != torch.float32, cache_enabled=False):
            taught = self._teacher_states(batch) if with_teacher else None
            states = self.model.backbone(batch.frames, batch.prompt_ids, batch.prompt_lengths)
            actions = self.model.actions(states, batch.state)
            if taught is not None:
                anchor = anchor_loss(states, taught, totals)
            if len(self.word_ids):
                logits = self.model.direction_logits(states, states.last_prompt_position)
                align = align_loss(logits, batch.directions, self.word_ids, totals)
                word_logits = logits[:, self.word_ids].detach()
            if self._recalls:
                recall = recall_loss(self.model.backbone, states, batch.telling_ids, totals)
        losses = torch.stack([action_loss(actions, batch.actions, totals), anchor, align, recall])
        return Outputs(losses, actions.detach(), word_logits)

    @torch.no_grad()
    def _teacher_states(self, batch: Batch) -> HiddenStates:
        with adapters_off(self._adapters if self.teacher is None else []):
            return (self.teacher or self.model.backbone)(batch.frames, batch.prompt_ids, batch.prompt_lengths)


def _tune_block(block: nn.Module, recipe: Recipe) -> None:
    """Block by block, so that all blocks of a kind share one compilation."""
    forward = torch.compile(block.forward, dynamic=False) if recipe.compile else block.forward
    if recipe.gradient_checkpointing:
        forward = partial(recomputed, forward, use_reentrant=False, preserve_rng_state=False)
    block.forward = forward  # type: ignore[method-assign]


def learning_rate(recipe: Recipe, step: int) -> float:
    """Of the step that follows `step` finished ones."""
    warmed = min((step + 1) / (recipe.warmup_steps + 1), 1)
    decayed = (1 + math.cos(math.pi * step / recipe.steps)) / 2 if recipe.schedule == "cosine" else 1
    return recipe.learning_rate * warmed * decayed


class Learner:
    def __init__(self, objective: Objective, recipe: Recipe, accelerator: Accelerator, fused: bool = True):
        self.objective, self.device = objective.to(accelerator.device), accelerator.device
        self._recipe, self._accelerator = recipe, accelerator
        self._parallel = accelerator.prepare_model(objective)
        self.parameters = stored_parameters(objective.model)
        self.trained = {name: parameter for name, parameter in self.parameters.items() if parameter.requires_grad}
        self._optimiser = torch.optim.AdamW(self.trained.values(), weight_decay=recipe.weight_decay, fused=fused)
        self._weights = torch.tensor([float(recipe.loss_weights.get(name, 0)) for name in LOSS_NAMES]).to(self.device)

    def step(self, step: int, data: StepData) -> dict[str, float]:
        """The whole step's losses and gradient norm. If one is not finite, the weights stay as they were."""
        recipe, accelerator = self._recipe, self._accelerator
        self.objective.train()
        losses = torch.zeros(len(LOSS_NAMES), device=self.device)
        for batch in data.batches:
            torch.manual_seed(recipe.seed * 1_000_003 + step)  # one head noise for the whole step
            is_last = batch is data.batches[-1]
            syncing: AbstractContextManager[None] = nullcontext() if is_last else accelerator.no_sync(self._parallel)
            with syncing:
                shares = self._parallel(batch.to(self.device), data.totals, recipe.anchors).losses
                (shares @ self._weights * accelerator.num_processes).backward()  # gradients are averaged
            losses += shares.detach()
        losses = accelerator.reduce(losses, "sum")
        norm = nn.utils.get_total_norm([each.grad for each in self.trained.values() if each.grad is not None])
        values = torch.cat([losses, (losses @ self._weights)[None], norm[None]]).tolist()
        rate = learning_rate(recipe, step)
        if all(map(math.isfinite, values)):
            if recipe.max_gradient_norm:
                nn.utils.clip_grads_with_norm_(self.trained.values(), recipe.max_gradient_norm, norm)
            self._optimiser.param_groups[0]["lr"] = rate
            self._optimiser.step()
        self._optimiser.zero_grad()
        *each, total, gradient_norm = values
        used = {name: value for name, value in zip(LOSS_NAMES, each, strict=True) if name in recipe.loss_weights}
        return {"loss": total, **used, "gradient_norm": gradient_norm, "learning_rate": rate}

    @torch.no_grad()
    def evaluate(self, batch: Batch, totals: Totals, with_teacher: bool) -> Outputs:
        """In this process alone, and without the head's noise."""
        with torch.compiler.set_stance("force_eager") if self._recipe.compile else nullcontext():
            return self.objective.eval()(batch.to(self.device), totals, with_teacher)

    def optimiser_state(self) -> dict[str, Tensor]:
        state = self._optimiser.state
        return {f"{name}.{key}": value for name, each in self.trained.items() for key, value in state[each].items()}

    def load_optimiser_state(self, tensors: dict[str, Tensor]) -> None:
        keys = ("step", "exp_avg", "exp_avg_sq")
        state = {index: {key: tensors[f"{name}.{key}"] for key in keys} for index, name in enumerate(self.trained)}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})
