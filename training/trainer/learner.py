"""One optimiser step, over all micro-batches and processes."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from itertools import accumulate

import torch
from accelerate import Accelerator
from torch import Tensor

from anchor_align_ros.inference.cuda_graphs import CudaCapture, Graphed
from training.trainer.adapters import stored_parameters
from training.trainer.feed import StepData
from training.trainer.losses import Totals
from training.trainer.machine import training_device
from training.trainer.objective import LOSS_NAMES, Objective, Outputs
from training.trainer.optimiser import ALIGNMENT, MOMENTS, ShardedAdamW
from training.trainer.recipe import Recipe
from training.trainer.samples import Batch


def learning_rate(recipe: Recipe, step: int) -> float:
    """Of the step that follows `step` finished ones."""
    warmed = min((step + 1) / (recipe.warmup_steps + 1), 1)
    decayed = (1 + math.cos(math.pi * step / recipe.steps)) / 2 if recipe.schedule == "cosine" else 1
    return recipe.learning_rate * warmed * decayed


def _peak_rate(recipe: Recipe, parameter: str) -> float:
    if parameter.startswith("head."):
        return recipe.head_learning_rate or recipe.learning_rate
    if parameter.startswith(("backbone.action_queries.", "proprio_projector.", "align_projector.")):
        return recipe.projector_learning_rate or recipe.learning_rate
    return recipe.learning_rate


class Learner:
    """The trained weights are views of one vector, and their gradients of another.

    So their addresses stay put for a CUDA graph, and each sum or update is one call, not a thousand.
    """

    def __init__(self, objective: Objective, recipe: Recipe, accelerator: Accelerator, is_tuned: bool = True):
        self.device = training_device(recipe, accelerator)
        self.objective = objective.to(self.device).train()
        self._recipe, self._accelerator = recipe, accelerator
        self.parameters = stored_parameters(objective.model)
        self.trained = {name: parameter for name, parameter in self.parameters.items() if parameter.requires_grad}
        sizes = [each.numel() + -each.numel() % ALIGNMENT for each in self.trained.values()]
        *self._starts, size = accumulate(sizes, initial=0)
        self._vector, self._gradient = (torch.zeros(size, device=self.device) for _ in range(2))
        gradients = self._views(self._gradient)
        for name, view in self._views(self._vector).items():
            self.trained[name].data, self.trained[name].grad = view.copy_(self.trained[name].data), gradients[name]
        rates = [_peak_rate(recipe, name) for name in self.trained]
        self._optimiser = ShardedAdamW(
            self._vector, self._gradient, dict(zip(self._starts, rates, strict=True)), recipe.weight_decay, accelerator
        )
        self._weights = torch.tensor([float(recipe.loss_weights.get(name, 0)) for name in LOSS_NAMES]).to(self.device)
        # Python takes twice as long to launch a pass's 12,000 kernels as an H100 takes to run them.
        self._graphed = None
        if is_tuned and self.device.type == "cuda" and objective.model.backbone.is_capturable:
            self._graphed = Graphed(self._add_gradient, self.device, CudaCapture(self.device))

    def _views(self, vector: Tensor) -> dict[str, Tensor]:
        places = zip(self.trained.items(), self._starts, strict=True)
        return {name: vector[start : start + each.numel()].view_as(each) for (name, each), start in places}

    def _add_gradient(self, totals: Tensor, *batch: Tensor) -> Tensor:
        """Gives the micro-batch's shares of the losses."""
        on_device = Batch(*batch).to(self.device), Totals(*totals.to(self.device))
        shares = self.objective(*on_device, self._recipe.anchors).losses
        (shares @ self._weights).backward()
        return shares.detach()

    def step(self, step: int, data: StepData) -> dict[str, float]:
        """The whole step's losses and gradient norm. If one is not finite, the weights stay as they were."""
        recipe, totals = self._recipe, torch.tensor(data.totals, dtype=torch.float32)
        if not self.objective.training:
            self.objective.train()
        if self._graphed:
            for batch in data.batches:
                self._graphed.prepare(totals, *batch)
        self._gradient.zero_()
        add_gradient: Callable[..., Tensor] = self._graphed or self._add_gradient
        losses = torch.zeros(len(LOSS_NAMES), device=self.device)
        for batch in data.batches:
            torch.manual_seed(recipe.seed * 1_000_003 + step)  # one head noise for the whole step
            losses += add_gradient(totals, *batch)
        if self._accelerator.num_processes > 1:  # each starts from the same weights, since they follow from the seed
            torch.distributed.all_reduce(losses)
            torch.distributed.all_reduce(self._gradient)
        norm = self._gradient.norm()
        values = torch.cat([losses, (losses @ self._weights)[None], norm[None]]).tolist()
        *each, total, gradient_norm = values
        rate = learning_rate(recipe, step)
        if all(map(math.isfinite, values)):
            if gradient_norm > (limit := recipe.max_gradient_norm or math.inf):
                self._gradient *= limit / gradient_norm
            self._optimiser.step(rate / recipe.learning_rate)
        used = {name: value for name, value in zip(LOSS_NAMES, each, strict=True) if name in recipe.loss_weights}
        return {"loss": total, **used, "gradient_norm": gradient_norm, "learning_rate": rate}

    @torch.no_grad()
    def evaluate(self, batch: Batch, totals: Totals, with_teacher: bool) -> Outputs:
        """In this process alone, and without the head's noise."""
        with torch.compiler.set_stance("force_eager") if self._recipe.compile else nullcontext():
            return self.objective.eval()(batch.to(self.device), totals, with_teacher)

    def optimiser_state(self) -> dict[str, Tensor]:
        """Every process must call it, and the main one gets all of it."""
        moments = self._optimiser.gathered_moments()
        return {f"{name}.{key}": view for key in moments for name, view in self._views(moments[key]).items()}

    def load_optimiser_state(self, tensors: dict[str, Tensor], step: int) -> None:
        moments = {key: torch.zeros(len(self._vector)) for key in MOMENTS}
        for key, vector in moments.items():
            for name, view in self._views(vector).items():
                view.copy_(tensors[f"{name}.{key}"])
        self._optimiser.load(moments, step)
