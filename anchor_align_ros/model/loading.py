"""Opens a checkpoint by any of its names, in either layout."""

import hashlib
from pathlib import Path

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.checkpoint import WEIGHTS_FILE, Checkpoint
from anchor_align_ros.model.hub import find_checkpoint
from anchor_align_ros.model.own_layout import DESCRIPTION_FILE, TRAINED_FILE, load_own
from anchor_align_ros.model.released import load_released
from anchor_align_ros.model.run_folders import DEMO, DEMO_FOLDER, RUN_FILE, saved_steps
from anchor_align_ros.observation.scene import SCENE_FILE

# All that actions need, as patterns.
NEEDED_FILES = (
    DESCRIPTION_FILE,
    TRAINED_FILE,
    WEIGHTS_FILE,
    "config.json",
    "preprocessor_config.json",
    "dataset_statistics.json",
    "anchor_align.json",
    "tokenizer.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "action_head*checkpoint*",
    "proprio_projector*checkpoint*",
)
ALL_FILES = (*NEEDED_FILES, "align_dir_proj*checkpoint*", SCENE_FILE)


def checkpoint_folder(name: str | Path, files: tuple[str, ...] = ALL_FILES) -> Path:
    """A training run's folder stands for its newest checkpoint."""
    folder = DEMO_FOLDER if name == DEMO else find_checkpoint(name, files)
    if not (saved := saved_steps(folder)) and (folder / RUN_FILE).exists():
        raise CheckpointError(f"The run in {folder} has saved no checkpoint yet.")
    return saved[-1] if saved else folder


def checkpoint_sha256(folder: Path) -> str:
    """Of the files that actions depend on, wherever the folder lies."""
    whole = hashlib.sha256()
    for path in sorted({path for pattern in NEEDED_FILES for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def is_own_layout(folder: Path) -> bool:
    return (folder / DESCRIPTION_FILE).exists()


def load_checkpoint(folder: Path, statistics_key: str | None = None, benchmark: str | None = None) -> Checkpoint:
    return (load_own if is_own_layout(folder) else load_released)(folder, statistics_key, benchmark)
