"""Times full-size training steps in our two settings, beside the plain recipe."""

import copy
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch

from anchor_align_ros.inference.bench import FULL_SIZE, INSTRUCTION, peak_memory_gb
from anchor_align_ros.inference.hardware import choose_device, choose_dtype, processor_name
from anchor_align_ros.inference.inputs import question
from anchor_align_ros.inference.random_checkpoint import random_checkpoint
from anchor_align_ros.model.checkpoint import Checkpoint
from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.tokenizer import SYSTEM_TURN, ChatTokenizer
from training.trainer.feed import StepData
from training.trainer.learner import Learner
from training.trainer.losses import Totals
from training.trainer.machine import open_accelerator
from training.trainer.objective import Objective
from training.trainer.recipe import FAST, Recipe, load_recipe
from training.trainer.samples import Batch
from training.trainer.start import DIRECTION

SETTINGS: dict[str, dict[str, Any]] = {"low_memory": {}, "fast": FAST, "plain": FAST | {"compile": False}}


def measure_training(
    device_name: str, batch_size: int | None, steps: int | None, config: ModelConfig = FULL_SIZE
) -> dict[str, Any]:
    device = choose_device(device_name)
    is_gpu = device.type == "cuda"
    steps = steps or (10 if is_gpu else 2)
    figures: dict[str, Any] = {
        "processor": processor_name(device),
        "threads": torch.get_num_threads(),
        "precision": str(choose_dtype("auto", device)).removeprefix("torch."),
        "torch": torch.__version__,
        "steps": steps,
    }
    for name, changes in SETTINGS.items():
        print(f"Timing the {name} setting...", file=sys.stderr, flush=True)
        recipe = load_recipe("libero_spatial", changes | {"device": device_name, "trackers": []})
        size = batch_size or (recipe.micro_batch_size if is_gpu else 1)
        # A process for each, because its peak memory never falls.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            try:
                measured = pool.submit(measure_setting, recipe, name == "plain", size, steps, config).result()
            except (torch.OutOfMemoryError, BrokenProcessPool):
                measured = {"failure": "out of memory, or killed. Try a smaller --batch-size."}
        figures[name] = {"batch_size": size} | measured
    return figures


def measure_setting(recipe: Recipe, is_plain: bool, size: int, steps: int, config: ModelConfig) -> dict[str, Any]:
    """On one batch that is already in memory. The first step, which compiles, is not timed."""
    accelerator, device = open_accelerator(recipe), choose_device(recipe.device)
    tokenizer = ChatTokenizer.learnt_from([question(INSTRUCTION), *DIRECTION.words], SYSTEM_TURN)
    student = replace(random_checkpoint(config, INSTRUCTION), tokenizer=tokenizer, direction=DIRECTION)
    torch.manual_seed(recipe.seed)  # the adapters' start
    teacher = copy.deepcopy(student.model.backbone) if is_plain else None
    objective = Objective(student, teacher, recipe, choose_dtype(recipe.precision, device))
    learner, data = Learner(objective, recipe, accelerator, is_tuned=not is_plain), _random_step(student, size)
    times_s, losses = [], []
    for step in range(1 + steps):
        started_s = time.perf_counter()
        losses.append(learner.step(step, data)["loss"])
        if device.type == "cuda":
            torch.cuda.synchronize()
        times_s.append(time.perf_counter() - started_s)
    speed = size / float(np.median(times_s[1:]))
    return {"samples_per_s": speed, "peak_memory_gb": peak_memory_gb(device), "losses": losses}


def _random_step(student: Checkpoint, size: int) -> StepData:
    config, ids = student.model.config, student.tokenizer.encode_question(question(INSTRUCTION))
    torch.manual_seed(0)
    batch = Batch(
        frames=torch.randint(256, (size, config.cameras, config.image_px, config.image_px, 3), dtype=torch.uint8),
        prompt_ids=torch.tensor([ids] * size),
        prompt_lengths=torch.full((size,), len(ids)),
        state=2 * torch.rand(size, config.state_size) - 1,
        actions=2 * torch.rand(size, config.chunk_steps, config.action_size) - 1,
        directions=torch.arange(size) % len(DIRECTION.words),
        telling_ids=torch.tensor([ids] * size),
        goals=torch.zeros(size, config.state_size),
        noise=torch.zeros(size, 0),
    )
    return StepData([batch], Totals(size, size * len(ids), size))


def format_figures(figures: dict[str, Any]) -> str:
    lines = [
        f"{figures['processor']}, {figures['threads']} threads, {figures['precision']}, "
        f"torch {figures['torch']}, {figures['steps']} steps",
        f"{'':<12}{'batch':>6}{'samples/s':>11}{'x plain':>9}{'peak GB':>9}",
    ]
    for name in SETTINGS:
        each = figures[name]
        line = f"{name:<12}{each['batch_size']:>6}"
        if "failure" in each:
            lines.append(f"{line}  {each['failure']}")
            continue
        ratio = each["samples_per_s"] / figures["plain"].get("samples_per_s", np.nan)
        lines.append(f"{line}{each['samples_per_s']:>11.3g}{ratio:>9.2f}{each['peak_memory_gb']:>9.2f}")
    return "\n".join(lines)
