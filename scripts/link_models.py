"""Downloads SmolVLM2 into the Hugging Face cache, and links it where the tests look."""

from pathlib import Path

from anchor_align_ros.model.hub import find_checkpoint

link = Path(__file__).parents[1] / ".models/smolvlm2"
if not link.exists():
    folder = find_checkpoint("HuggingFaceTB/SmolVLM2-256M-Video-Instruct", ["*.json", "*.txt", "*.safetensors"])
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(folder)
