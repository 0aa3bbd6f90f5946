"""Finds a checkpoint's folder, on disk or on the Hugging Face Hub."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from anchor_align_ros.errors import CheckpointError

HUB_TIMEOUT_S = 10
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?P<subfolder>(/\w[\w.-]*)*)/?", re.ASCII)


def find_checkpoint(checkpoint: str | Path, needed_files: Sequence[str], main_file: str = "model.safetensors") -> Path:
    """A folder as it is, or `org/repo[/subfolder]` with `needed_files` (patterns) brought into the cache."""
    path = Path(os.path.expanduser(checkpoint))
    if checkpoint != "" and path.is_dir():
        return path
    name = _HUB_NAME.fullmatch(checkpoint) if isinstance(checkpoint, str) else None
    # A mistyped path under a folder that exists is nobody's business on the Hub.
    if name is None or Path(path.parts[0]).is_dir():
        raise CheckpointError(
            f"The checkpoint {str(checkpoint)!r} is not a folder. "
            "Name the folder that holds model.safetensors, or org/repo[/subfolder] on the Hugging Face Hub. "
            "A server's URL begins with http://."
        )
    return _download(name["repository"], name["subfolder"].lstrip("/"), needed_files, main_file)


def _download(repository: str, subfolder: str, needed_files: Sequence[str], main_file: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read on import
    from huggingface_hub import (
        errors,
        get_hf_file_metadata,
        hf_hub_download,
        hf_hub_url,
        model_info,
        try_to_load_from_cache,
    )

    name, last_files = Path(repository, subfolder), (main_file, f"{main_file}.index.json")
    try:
        # File by file, because snapshot_download makes calls that wait for ever on a Hub that stalls.
        files = [Path(file.rfilename) for file in model_info(repository, timeout=HUB_TIMEOUT_S).siblings or []]
        offered = sorted(str(repository / file.parent) for file in files if file.name in last_files)
        if str(name) not in offered:
            choices = ", ".join(offered) or "none"
            raise CheckpointError(f"{name} on the Hub is not a checkpoint. That repository has: {choices}.")
        # The weights, or their shards' index, come last: then the cache has them only if it has all.
        for file in sorted(files, key=lambda file: file.name in last_files):
            if file.parent == Path(subfolder) and any(map(file.match, needed_files)):
                # Fails at once on a stall, where the download would retry for minutes.
                get_hf_file_metadata(hf_hub_url(repository, str(file)), timeout=HUB_TIMEOUT_S)
                downloaded = hf_hub_download(repository, str(file), etag_timeout=HUB_TIMEOUT_S)
        return Path(downloaded).parent
    except CheckpointError:
        raise
    except errors.RepositoryNotFoundError:
        problem = "the Hub has no such repository, or does not let you read it. Check the name and your login"
    except Exception as error:  # its type is the HTTP library's, which differs between Hub clients
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        problem = f"the Hub cannot be reached or the download failed ({cause}). Check the network and the disk"
    for last_file in last_files:
        if isinstance(cached := try_to_load_from_cache(repository, str(Path(subfolder, last_file))), str):
            return Path(cached).parent
    raise CheckpointError(
        f"{name} is neither a folder nor in the download cache, and {problem}, "
        "or name a folder that holds the checkpoint."
    )
