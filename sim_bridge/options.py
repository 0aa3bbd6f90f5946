"""What to evaluate."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal

from pydantic import Field

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.options import Options
from anchor_align_ros.plugins import load_plugin
from anchor_align_ros.robot.profile import Profile
from anchor_align_ros.robot.profile_files import load_profile
from sim_bridge.benchmark import Benchmark
from sim_bridge.jobs import Job

MAX_SEED = 40_000  # the environment's seed is 100,000 times this, and has 32 bits
_MAX_EPISODES = 1_000_000


class EvalOptions(Options):
    benchmark: str = Field(description="The benchmark's name, such as libero_spatial.")
    out: str = Field(min_length=1, description="The folder for the results. The same command resumes them.")
    tasks: str | None = Field(
        default=None, coerce_numbers_to_str=True, description="Task numbers from 0, such as 0,3 or 0-99. Default: all."
    )
    episodes: int | None = Field(default=None, gt=0, description="Episodes per task. Default: the benchmark's.")
    seed: str = Field(
        default="7", coerce_numbers_to_str=True, description="Seeds the environments. 7,21,42 plays everything thrice."
    )
    max_steps: int | None = Field(default=None, gt=0, description="Steps per instruction. Default: the benchmark's.")
    protocol: Literal["standard", "paper"] = Field(
        default="standard", description="standard, or paper for its scripts' prompts and CALVIN rollout."
    )
    profile: str | None = Field(default=None, description="For a tabletop: another profile for the same arms.")
    latency_ms: float | None = Field(
        default=None, ge=0, le=10_000, description="For a tabletop: how late each chunk comes. Default: 0."
    )
    save_rollouts: bool = Field(default=False, description="Keep what the policy saw and did, for `diagnose`.")
    workers: int | None = Field(
        default=None, gt=0, le=4096, description="Simulators at once. Default: half the cores, at most 8."
    )
    ray: str | None = Field(default=None, description="Run the simulators on the Ray cluster at this address, or auto.")
    simulator_python: str | None = Field(default=None, description="The Python of the simulator's own environment.")
    simulator_timeout_s: float = Field(
        default=300.0, gt=0, le=86_400, description="A simulator that is silent for this long is started again."
    )
    policy_timeout_s: float = Field(
        default=120.0, gt=0, description="How long the simulator waits for one answer from the policy node."
    )


@dataclass(frozen=True)
class Plan:
    """The options, with the benchmark's defaults filled in and its limits checked."""

    options: EvalOptions
    benchmark: Benchmark
    tasks: tuple[int, ...]
    seeds: tuple[int, ...]
    episodes_per_task: int
    max_steps: int

    @classmethod
    def of(cls, options: EvalOptions, benchmark: Benchmark | None = None) -> "Plan":
        benchmark = benchmark or load_plugin("benchmark", options.benchmark)(options)
        episodes = options.episodes or benchmark.default_episodes
        if episodes > benchmark.episodes_per_task:
            raise InputError(
                f"{options.benchmark} has {benchmark.episodes_per_task} initial states for each task, "
                f"so it cannot run {episodes} episodes. Ask for fewer, and use more seeds."
            )
        last = benchmark.task_count - 1
        tasks = _numbers(
            f"0-{last}" if options.tasks is None else options.tasks, last, f"{options.benchmark} has no tasks"
        )
        seeds = _numbers(options.seed, MAX_SEED, "There are no seeds")
        if len(seeds) > 1 and benchmark.seed_of(seeds[0], 0, 0) == benchmark.seed_of(seeds[1], 0, 0):
            raise InputError(f"{options.benchmark} is the same for every seed, so more would only repeat it. Give one.")
        if len(tasks) * len(seeds) * episodes > _MAX_EPISODES:
            raise InputError(f"That is more than {_MAX_EPISODES:,} episodes. Ask for fewer seeds.")
        return cls(options, benchmark, tasks, seeds, episodes, options.max_steps or benchmark.max_steps)

    @cached_property
    def profile(self) -> Profile:
        return load_profile(self.benchmark.profile_name)

    @cached_property
    def profile_sha256(self) -> str:
        return hashlib.sha256(self.profile.model_dump_json().encode()).hexdigest()

    @cached_property
    def jobs(self) -> list[Job]:
        return [Job(*each) for each in product(self.tasks, self.seeds, range(self.episodes_per_task))]

    def environment_seed(self, job: Job) -> int:
        return self.benchmark.seed_of(job.seed, job.task, job.episode)


def _numbers(text: str, largest: int, refusal: str) -> tuple[int, ...]:
    numbers: list[int] = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*", part)
        if not found or not int(found[1]) <= (last := int(found[2] or found[1])) <= largest:
            raise InputError(
                f"{refusal} {text!r}. Give numbers from 0 to {largest}, with commas or dashes, as in 0,3-5."
            )
        numbers += range(int(found[1]), last + 1)
    return tuple(dict.fromkeys(numbers))
