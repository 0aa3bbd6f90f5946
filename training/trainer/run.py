"""A training run, from its first or its last saved step to its end."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from anchor_align_ros.errors import AnchorAlignError, InputError
from anchor_align_ros.inference.hardware import choose_dtype
from anchor_align_ros.model.files import read_safetensors, reading
from anchor_align_ros.model.own_layout import Adapters
from anchor_align_ros.model.run_folders import RUN_FILE, step_folder
from anchor_align_ros.robot.directions import NO_DIRECTION
from anchor_align_ros.signals import noting_stop_signals
from anchor_align_ros.workers import core_count
from training.files import write_json, writing
from training.trainer.corpus import Corpus, read_corpus
from training.trainer.feed import Feed, Order, StepData, sample_weights
from training.trainer.journal import Journal, say
from training.trainer.learner import Learner
from training.trainer.machine import fitting_in_memory, open_accelerator, training_device
from training.trainer.objective import Objective
from training.trainer.recipe import Recipe
from training.trainer.run_folder import claimed, refusal, resumed_record
from training.trainer.samples import Samples
from training.trainer.saving import OPTIMISER_FILE, save_step
from training.trainer.start import Start, load_teacher, make_student, open_start, open_unmerged, teacher_of
from training.trainer.validation import Validation

_MAX_DEFAULT_WORKERS = 8


class Diverged(AnchorAlignError):
    """The loss or its gradient is NaN or infinite."""


def train(recipe: Recipe, out: Path) -> Path:
    """Gives the last checkpoint. A stop signal saves one, and then raises KeyboardInterrupt."""
    accelerator = open_accelerator(recipe, out)
    with ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(claimed(out))
        accelerator.wait_for_everyone()
        resumed = resumed_record(out, recipe)
        corpus = read_corpus(recipe.data, recipe.chunk_steps, recipe.outlier_share)
        if len(set(gather_object([(resumed and resumed[1]["step"], corpus.fingerprint)]))) > 1:
            raise InputError(
                "The processes see other checkpoints or data. Put --out where all nodes share it, and check --data."
            )
        if resumed and resumed[1]["data"]["fingerprint"] != corpus.fingerprint:
            raise refusal(out, "other data")
        if resumed and resumed[1]["step"] >= recipe.steps:
            accelerator.print(f"This run has made {resumed[1]['step']} steps already. Raise --steps to go on.")
            return resumed[0]
        stack.enter_context(fitting_in_memory())
        stack.callback(lambda: [tracker.finish() for tracker in accelerator.trackers])
        last = Run(recipe, out, corpus, accelerator, resumed).finish()
    accelerator.end_training()
    return last


class Run:
    def __init__(
        self,
        recipe: Recipe,
        out: Path,
        corpus: Corpus,
        accelerator: Accelerator,
        resumed: tuple[Path, dict[str, Any]] | None,
    ):
        self._recipe, self._out, self._accelerator = recipe, out, accelerator
        self._step = self._saved_step = resumed[1]["step"] if resumed else 0
        start = open_unmerged(resumed[0]) if resumed else open_start(recipe, corpus)
        teacher = resumed[1]["teacher"]["weights"] if resumed else teacher_of(start, recipe)
        student = make_student(start, recipe, corpus, accelerator.print)
        self._samples = Samples([episode for part in corpus.train for episode in part], student)
        if recipe.aligns and (self._samples.directions == NO_DIRECTION).all():
            raise InputError(
                "No chunk of this data has a direction: the arm barely moves, or the profile has joints without a "
                "robot.model. Use --method anchor or cloning, which need none."
            )
        self._order = Order(sample_weights(self._samples, corpus, recipe), recipe.seed)

        is_copy = teacher is not None and not (recipe.has_adapters and (start.is_base or teacher == "start"))
        dtype = choose_dtype(recipe.precision, training_device(recipe, accelerator))
        copy = load_teacher(teacher, start, recipe, corpus) if teacher and is_copy else None
        objective = Objective(student, copy, recipe, dtype)
        self._learner = Learner(objective, recipe, accelerator)
        self._restore(start, resumed and resumed[0])
        self._adapters = None
        if recipe.has_adapters:
            self._adapters = Adapters(rank=recipe.lora_rank, alpha=recipe.lora_alpha, on_base=start.is_base)

        record = {
            "recipe": recipe.model_dump(mode="json"),
            "data": {
                "fingerprint": corpus.fingerprint,
                "training_episodes": sum(map(len, corpus.train)),
                "training_samples": len(self._samples),
                "held_out_episodes": len(corpus.held_out),
            },
            "base": start.base,
            "teacher": {"weights": teacher, "is_separate_copy": is_copy},
            "effective_batch_size": recipe.batch_size,
            "processes": accelerator.num_processes,
            "precision": str(dtype).removeprefix("torch."),
            "versions": {name: version(name) for name in ("anchor_align_ros", "torch", "peft", "accelerate")},
        }
        self._student = replace(student, training=record, scene=corpus.scene())
        checked = Samples(corpus.held_out, student) if corpus.held_out else self._samples
        self._validation = Validation(checked, student, self._learner, recipe)
        accelerator.wait_for_everyone()  # all have read the folder, so it may change
        if accelerator.is_main_process:
            with writing(out):
                write_json(out / RUN_FILE, {"format_version": 1} | record)
            self._journal = Journal(out, recipe, accelerator, self._step)
            say(self._introduction(record))

    @torch.no_grad()
    def _restore(self, start: Start, resumed: Path | None) -> None:
        for name, factor in start.factors.items():
            self._learner.trained[name].copy_(factor)
        if resumed:
            with reading(resumed / OPTIMISER_FILE):
                self._learner.load_optimiser_state(read_safetensors(resumed / OPTIMISER_FILE), self._step)

    def _introduction(self, record: dict[str, Any]) -> str:
        recipe, learner, data, teacher = self._recipe, self._learner, record["data"], record["teacher"]
        trained, whole = (sum(map(torch.numel, each.values())) / 1e6 for each in (learner.trained, learner.parameters))
        epochs = recipe.steps * recipe.batch_size / self._order.epoch_size
        validated = "held-out" if data["held_out_episodes"] else "training"
        lines = [
            f"Training {trained:.1f} of {whole:.1f} M parameters by {recipe.method}, in {record['precision']} "
            f"on {record['processes']} x {learner.device.type}.",
            f"{recipe.steps} steps of {recipe.batch_size} samples are {epochs:.3g} epochs over "
            f"{data['training_samples']} samples. Validation takes {validated} episodes.",
        ]
        if teacher["weights"]:
            how = "a separate copy" if teacher["is_separate_copy"] else "these weights with the adapters off"
            lines.append(f"The teacher is the {teacher['weights']}: {how}.")
        return "\n".join([*lines, f"Resuming after step {self._step}."] if self._step else lines)

    def finish(self) -> Path:
        recipe, accelerator = self._recipe, self._accelerator
        feed = Feed(self._samples, self._order, recipe, accelerator.process_index, accelerator.num_processes)
        workers = recipe.workers
        if workers is None:
            workers = min(max(core_count() // (2 * accelerator.num_processes), 1), _MAX_DEFAULT_WORKERS)
        steps = feed.steps(range(self._step, recipe.steps), workers, self._learner.device)
        good: StepData | None = None
        with noting_stop_signals() as signals, closing(steps):
            while self._step < recipe.steps:
                data = self._next(steps, good)
                figures = self._learner.step(self._step, data)
                if not all(map(math.isfinite, figures.values())):
                    if good is not None:
                        self._save_if_sound(good)
                    raise self._diverged(self._step + 1)
                self._step, good = self._step + 1, data
                must_stop = self._any(bool(signals)) and self._step < recipe.steps
                self._after_step(figures, data, must_stop)
                if must_stop:
                    self._say(f"Stopped after step {self._step}. The same command resumes.")
                    raise KeyboardInterrupt
        self._say(f"The policy is in {step_folder(self._out, self._step)}")
        return step_folder(self._out, self._step)

    def _next(self, steps: Iterator[StepData], good: StepData | None) -> StepData:
        """If any process cannot read its data, the steps so far are saved."""
        try:
            data: StepData | Exception = next(steps)
        except Exception as error:
            data = error
        if not self._any(isinstance(data, Exception)):
            return cast(StepData, data)
        if good is not None and self._save_if_sound(good):
            self._say(f"Saved step {self._step}.")
        raise data if isinstance(data, Exception) else InputError("Another process could not read its data.")

    def _after_step(self, figures: dict[str, float], data: StepData, must_stop: bool) -> None:
        recipe, step, is_main = self._recipe, self._step, self._accelerator.is_main_process
        is_last = step == recipe.steps
        if is_main:
            self._journal.add_step(step, figures, is_last or must_stop)
        if (is_last or must_stop or step % recipe.save_every == 0) and not self._save_if_sound(data):
            raise self._diverged(step)
        if is_main and not must_stop and (is_last or step % recipe.validate_every == 0):
            with writing(folder := self._out / "validation"):
                folder.mkdir(exist_ok=True)
                plot = self._validation.plot(folder / f"{step_folder(self._out, step).name}.png")
            self._journal.add_validation(step, self._validation.measure(), plot)

    def _save_if_sound(self, good: StepData) -> bool:
        """Only weights that still give a finite loss are saved, so the newest checkpoint is always a good one."""
        if self._any(not self._learner.evaluate(good.batches[0], good.totals, False).losses.isfinite().all()):
            return False
        if self._step > self._saved_step:
            moments = self._learner.optimiser_state()  # all processes hand in their shares
            if self._accelerator.is_main_process:
                save_step(self._out, self._step, self._student, self._adapters, self._learner, moments)
        self._saved_step = self._step
        self._accelerator.wait_for_everyone()  # a launcher kills the rest when one process ends
        return True

    def _say(self, text: str) -> None:
        if self._accelerator.is_main_process:
            say(text)

    def _any(self, flag: bool) -> bool:
        """Over all processes, which must act alike."""
        return bool(self._accelerator.reduce(torch.tensor(int(flag), device=self._learner.device), "sum"))

    def _diverged(self, step: int) -> Diverged:
        kept = f"The last good state is {step_folder(self._out, self._saved_step)}." if self._saved_step else ""
        return Diverged(
            f"The loss or its gradient is NaN or infinite at step {step}, so training stopped. "
            f"{kept or 'No good state had been saved.'} "
            "Try a lower learning_rate or a max_gradient_norm, in a new --out."
        )
