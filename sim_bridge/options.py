"""What to evaluate."""

from dataclasses import dataclass
from functools import cached_property

from pydantic import Field

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.options import Options
from anchor_align_ros.robot.profile import Profile
from anchor_align_ros.robot.profile_files import load_profile
from sim_bridge.benchmark import Benchmark, open_benchmark

MAX_SEED = 40_000  # the environment's seed is 100,000 times this, and has 32 bits


class EvalOptions(Options):
    benchmark: str = Field(description="The benchmark's name, such as libero_spatial.")
    out: str = Field(min_length=1, description="The folder for the results.")
    tasks: str | None = Field(
        default=None, coerce_numbers_to_str=True, description="Task numbers from 0, such as 0,3. Default: all."
    )
    episodes: int | None = Field(default=None, gt=0, description="Episodes per task. Default: the benchmark's.")
    seed: int = Field(default=7, ge=0, le=MAX_SEED, description="Seeds the environments.")
    max_steps: int | None = Field(default=None, gt=0, description="Steps per episode. Default: the benchmark's.")
    profile: str | None = Field(default=None, description="For a tabletop: another profile for the same arms.")
    latency_ms: float | None = Field(
        default=None, ge=0, le=10_000, description="For a tabletop: how late each chunk comes. Default: 0."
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
    episodes_per_task: int
    max_steps: int

    @classmethod
    def of(cls, options: EvalOptions) -> "Plan":
        benchmark = open_benchmark(options.benchmark, options.profile, options.latency_ms)
        episodes = options.episodes or benchmark.default_episodes
        if episodes > benchmark.episodes_per_task:
            raise InputError(
                f"{options.benchmark} has {benchmark.episodes_per_task} initial states for each task, "
                f"so it cannot run {episodes} episodes. Ask for fewer, and use more seeds."
            )
        tasks = _parse_tasks(options, benchmark.task_count)
        return cls(options, benchmark, tasks, episodes, options.max_steps or benchmark.max_steps)

    @cached_property
    def profile(self) -> Profile:
        return load_profile(self.benchmark.profile_name)

    @property
    def episode_count(self) -> int:
        return len(self.tasks) * self.episodes_per_task


def _parse_tasks(options: EvalOptions, task_count: int) -> tuple[int, ...]:
    if options.tasks is None:
        return tuple(range(task_count))
    words = [word.strip() for word in options.tasks.split(",")]
    if not all(word.isdecimal() and int(word) < task_count for word in words):
        raise InputError(
            f"{options.benchmark} has no tasks {options.tasks!r}. "
            f"Give numbers from 0 to {task_count - 1} with commas between them, such as 0,3."
        )
    return tuple(dict.fromkeys(map(int, words)))
