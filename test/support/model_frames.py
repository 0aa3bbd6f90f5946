import torch

from anchor_align_ros.inference.frames import Resampler, as_stored


def prepare_frame(frame, size_px, stored_px=None, device="cpu"):
    """The pixels that a model gets for a live frame."""
    stored = torch.tensor(as_stored(frame, size_px, stored_px), device=device)
    return Resampler(*stored.shape[:2], size_px, stored.device)(stored).cpu().numpy()
