import torch

from anchor_align_ros.inference.frames import Resampler
from anchor_align_ros.inference.queries import FrameStorage


def prepare_frame(frame, size_px, stored_px=None, device="cpu"):
    """The pixels that a model gets for a live frame."""
    stored = torch.tensor(FrameStorage(size_px, stored_px).as_stored(frame), device=device)
    return Resampler(*stored.shape[:2], size_px, stored.device)(stored).cpu().numpy()
