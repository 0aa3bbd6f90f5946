"""Where the demo policy lies, and where a training run keeps its checkpoints. It needs no torch."""

from pathlib import Path

DEMO, DEMO_FOLDER = "demo", Path(__file__).parents[1] / "demo_policy"
RUN_FILE = "run.json"


def step_folder(run: Path, step: int) -> Path:
    return run / "checkpoints" / f"step_{step:08}"


def saved_steps(run: Path) -> list[Path]:
    """Oldest first. One that is still being written has another name."""
    return sorted(run.glob(f"checkpoints/step_{'[0-9]' * 8}"))
