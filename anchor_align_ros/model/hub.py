"""Finds a checkpoint's folder, on disk or on the Hugging Face Hub."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from anchor_align_ros.errors import CheckpointError

HUB_TIMEOUT_S = 10
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?P<subfolder>(/\w[\w.-]*)*)/?", re.ASCII)


def find_checkpoint(checkpoint: str | Path, needed_files: Sequence[str]) -> Path:
    """A folder as it is, or `org/repo[/subfolder]` with `needed_files` (patterns) brought into the cache."""
    path = Path(checkpoint).expanduser()
    if checkpoint != "" and path.is_dir():
        return path
    name = _HUB_NAME.fullmatch(checkpoint) if isinstance(checkpoint, str) else None
    # A mistyped path under a folder that exists is nobody's business on the Hub.
    if name is None or Path(path.parts[0]).is_dir():
        raise CheckpointError(
            f"The checkpoint {str(checkpoint)!r} is not a folder. "
            "Name the folder that holds model.safetensors, or org/repo[/subfolder] on the Hugging Face Hub."
        )
    return _download(name["repository"], name["subfolder"].lstrip("/"), needed_files)


def _download(repository: str, subfolder: str, needed_files: Sequence[str]) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read on import
    from huggingface_hub import errors, model_info, snapshot_download

    problem = None
    try:
        # snapshot_download alone would wait for ever on a Hub that does not answer.
        files = [Path(file.rfilename) for file in model_info(repository, timeout=HUB_TIMEOUT_S).siblings or []]
    except errors.RepositoryNotFoundError:
        problem = "the Hub has no such repository, or does not let you read it. Check the name and your login"
    except Exception as error:  # its type is the HTTP library's, which differs between Hub clients
        problem = f"the Hub cannot be reached ({_first_line(error)}). Check the network"
    else:
        offered = sorted(str(repository / file.parent) for file in files if file.name == "model.safetensors")
        if str(Path(repository, subfolder)) not in offered:
            raise CheckpointError(
                f"{Path(repository, subfolder)} on the Hub is not a checkpoint. "
                f"That repository has: {', '.join(offered) or 'none'}."
            )

    patterns = [str(Path(subfolder, name)) for name in needed_files]
    try:
        snapshot = snapshot_download(repository, allow_patterns=patterns, local_files_only=bool(problem))
        if (folder := Path(str(snapshot), subfolder)).is_dir():
            return folder
    except Exception as error:
        problem = problem or f"its download failed ({_first_line(error)}). Run the command again"
    raise CheckpointError(
        f"{Path(repository, subfolder)} is neither a folder nor in the download cache, and {problem}, "
        "or name a folder that holds the checkpoint."
    )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
