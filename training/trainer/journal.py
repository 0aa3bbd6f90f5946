"""Reports a run: on the terminal, in metrics.jsonl and to the trackers."""

import json
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
from accelerate import Accelerator

from training.files import durable_file, writing
from training.trainer.recipe import Recipe

METRICS_FILE = "metrics.jsonl"
_QUIET_S = 60  # a slow run shows a line this often, whatever log_every says


def say(text: str) -> None:
    """Ctrl-C also ends a `tee`, and a terminal may close. Neither must keep the run from saving."""
    with suppress(OSError):
        print(text, flush=True)


class Journal:
    def __init__(self, out: Path, recipe: Recipe, accelerator: Accelerator, first_step: int):
        self._out, self._recipe, self._accelerator = out, recipe, accelerator
        self._pending: list[dict[str, float]] = []
        self._first_step, self._started_s = first_step, time.monotonic()
        self._shown_s = self._started_s
        with writing(out):
            self._forget_after(first_step)
            settings = {key: str(value) for key, value in recipe.model_dump().items()}
            accelerator.init_trackers("logs", settings, {"tensorboard": {"purge_step": first_step + 1}})

    def _forget_after(self, step: int) -> None:
        """Steps after the checkpoint will run again. A kill may also have cut the last line."""
        path, kept = self._out / METRICS_FILE, []
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError):
                kept += [line + b"\n"] if json.loads(line)["step"] <= step else []
        with durable_file(path) as file:
            file.writelines(kept)

    def add_step(self, step: int, figures: dict[str, float], is_last: bool) -> None:
        """Each line holds the means since the one before."""
        self._pending.append(figures)
        now_s, recipe, done = time.monotonic(), self._recipe, step - self._first_step
        if step % recipe.log_every and done > 1 and not is_last and now_s - self._shown_s < _QUIET_S:
            return
        means = {key: float(np.mean([each[key] for each in self._pending])) for key in figures}
        speed = len(self._pending) * recipe.batch_size / (now_s - self._shown_s)
        self._log(step, "train", means | {"samples_per_s": speed})
        losses = ", ".join(f"{key} {means[key]:.4f}" for key in ("loss", *recipe.loss_weights))
        line = f"[{step}/{recipe.steps}] {losses}; {speed:.3g} samples/s"
        if done == 1:  # the first step compiles and starts the workers, so it says little about the rest
            self._started_s = now_s
        else:
            line += f", {timedelta(seconds=round((now_s - self._started_s) / (done - 1) * (recipe.steps - step)))} left"
        say(line)
        self._pending, self._shown_s = [], now_s

    def add_validation(self, step: int, figures: dict[str, float], plot: np.ndarray) -> None:
        self._log(step, "validation", figures)
        for tracker in self._accelerator.trackers:
            if tracker.name == "tensorboard":
                tracker.log_images({"validation/actions": plot[None]}, step, dataformats="NHWC")
        shown = ", ".join(f"{key.replace('_', ' ')} {value:.4f}" for key, value in figures.items())
        say(f"[{step}/{self._recipe.steps}] validation: {shown}")

    def _log(self, step: int, kind: str, figures: dict[str, float]) -> None:
        named = {f"{kind}/{key}": value for key, value in figures.items()}
        with writing(self._out), (self._out / METRICS_FILE).open("a") as file:
            file.write(json.dumps({"step": step} | named) + "\n")
            self._accelerator.log(named, step)
