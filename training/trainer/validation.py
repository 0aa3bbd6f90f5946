"""How well the student predicts, how far it has drifted, and whether it says what it does."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from anchor_align_ros.model.checkpoint import Checkpoint
from anchor_align_ros.robot.directions import NO_DIRECTION, chunk_direction
from training.trainer.learner import Learner
from training.trainer.objective import Outputs
from training.trainer.recipe import Recipe
from training.trainer.samples import Samples

_PLOTTED_CHUNKS = 16


class Validation:
    """It takes the same evenly spread samples each time, without augmentation."""

    def __init__(self, samples: Samples, student: Checkpoint, learner: Learner, recipe: Recipe):
        assert student.profile is not None
        self._samples, self._learner, self._recipe = samples, learner, recipe
        self._profile, self._bounds = student.profile, student.statistics.action
        self._indices = np.unique(np.linspace(0, len(samples) - 1, recipe.validation_samples).astype(int))

    def measure(self) -> dict[str, float]:
        has_teacher, true = self._learner.objective.has_teacher, self._samples.directions[self._indices]
        outputs, _ = self._run(self._indices, has_teacher)
        action, anchor, align, *_ = outputs.losses.tolist()
        figures = {"action": action} | ({"drift": anchor} if has_teacher else {})
        if not np.isfinite(action):
            return figures
        moved = np.array(
            [chunk_direction(self._profile, chunk) for chunk in self._bounds.denormalise(outputs.actions.numpy())]
        )
        hits = {"action_direction_accuracy": (moved == true)[true != NO_DIRECTION]}
        if outputs.word_logits is not None:
            said = outputs.word_logits.argmax(dim=1).numpy()
            figures["align"] = align
            hits["word_accuracy"] = (said == true)[true != NO_DIRECTION]
            hits["agreement"] = (said == moved)[moved != NO_DIRECTION]
        return figures | {name: float(each.mean()) for name, each in hits.items() if len(each)}

    def plot(self, path: Path) -> np.ndarray:
        """Predicted against true actions along the first episode. Gives the picture as RGB too."""
        indices = np.flatnonzero(self._samples.episode_of == 0)[:: self._recipe.chunk_steps]
        outputs, true = self._run(indices[: min(_PLOTTED_CHUNKS, self._recipe.validation_samples)], False)
        predicted, wanted = (self._bounds.denormalise(each.flatten(0, 1).numpy()) for each in (outputs.actions, true))
        channels = self._profile.action.channels
        figure = Figure(figsize=(8, 0.6 + 1.1 * len(channels)), dpi=80, layout="constrained")
        plots = figure.subplots(len(channels), sharex=True, squeeze=False)[:, 0]
        for column, (axes, channel) in enumerate(zip(plots, channels, strict=True)):
            axes.plot(wanted[:, column], color="0.3", label="true")
            axes.plot(predicted[:, column], color="tab:orange", label="predicted")
            axes.set_ylabel(channel, parse_math=False)
        plots[0].legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
        plots[-1].set_xlabel("step")
        canvas = FigureCanvasAgg(figure)
        canvas.print_png(path)
        return np.asarray(canvas.buffer_rgba())[..., :3]

    def _run(self, indices: np.ndarray, with_teacher: bool) -> tuple[Outputs, torch.Tensor]:
        """On the CPU, with the true actions."""
        totals, size = self._samples.totals(indices), self._recipe.micro_batch_size
        parts, true = [], []
        for first in range(0, len(indices), size):
            batch = self._samples.batch(indices[first : first + size])
            parts.append(self._learner.evaluate(batch, totals, with_teacher))
            true.append(batch.actions)
        losses, actions, logits = zip(*parts, strict=True)
        words = None if logits[0] is None else torch.cat(logits).float().cpu()
        return Outputs(torch.stack(losses).sum(0).cpu(), torch.cat(actions).cpu(), words), torch.cat(true)
