"""The paper's image augmentation: a crop, then brightness, contrast, saturation and hue."""

from dataclasses import dataclass

import cv2
import numpy as np

from anchor_align_ros.inference.frames import CROP_AREA

_SIDE = CROP_AREA**0.5


@dataclass(frozen=True)
class Augmentation:
    """The defaults give the centre crop that a policy sees."""

    crop_x: float = 0.5  # how far along the spare width the crop lies
    crop_y: float = 0.5
    brightness: float = 0  # added, on a scale to 1
    contrast: float = 1
    saturation: float = 1
    hue_turns: float = 0

    @classmethod
    def draw(cls, random: np.random.Generator) -> "Augmentation":
        return cls(*random.uniform([0, 0, -0.2, 0.8, 0.8, -0.05], [1, 1, 0.2, 1.2, 1.2, 0.05]).tolist())

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """A square RGB uint8 frame to another of its size."""
        spare_px = (1 - _SIDE) * (len(frame) - 1)
        source_from_crop = np.array([[_SIDE, 0, self.crop_x * spare_px], [0, _SIDE, self.crop_y * spare_px]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        frame = cv2.warpAffine(frame, source_from_crop, frame.shape[:2], flags=flags, borderMode=cv2.BORDER_REPLICATE)

        # Brightness and contrast are one table for each channel.
        brightened = (np.arange(256, dtype=np.float32) / 255 + np.float32(self.brightness)).clip(0, 1)
        means = np.array(cv2.mean(cv2.LUT(frame, brightened))[:3], np.float32)
        table = ((brightened[:, None, None] - means) * np.float32(self.contrast) + means).clip(0, 1)

        hsv: np.ndarray = cv2.cvtColor(cv2.LUT(frame, table), cv2.COLOR_RGB2HSV)
        hsv[..., 0] += 360 * (self.hue_turns % 1)  # OpenCV wraps hues above 360
        np.minimum(hsv[..., 1] * np.float32(self.saturation), 1, out=hsv[..., 1])
        return cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), alpha=255)
