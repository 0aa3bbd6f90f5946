"""What the evaluation knows of a benchmark without starting its simulator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


def environment_seed(seed: int, task: int, episode: int) -> int:
    return 100_000 * seed + 1000 * task + episode


@dataclass(frozen=True)
class Benchmark:
    adapter: str  # module:class of a Simulator, which a worker creates from `arguments`
    arguments: dict[str, Any]
    profile_name: str
    task_count: int
    default_episodes: int
    episodes_per_task: int  # the most
    max_steps: int
    statistics_name: str  # chooses among a checkpoint's statistics
    environment: str | None = None  # its simulator may have a .venv-<this> beside ours
    seed_of: Callable[[int, int, int], int] = environment_seed
    chain_length: int = 1
    has_stored_scenes: bool = False  # so that another seed repeats them, nearly
