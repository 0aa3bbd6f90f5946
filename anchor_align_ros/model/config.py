"""The sizes of a model. The defaults are those of the released checkpoints."""

from dataclasses import dataclass
from typing import Any, Literal

Rgb = tuple[float, float, float]


@dataclass(frozen=True)
class TowerConfig:
    width: int
    depth: int  # the blocks that run, which is one fewer than the pretrained tower has
    heads: int
    mlp_width: int
    pixel_mean: Rgb = (0.5, 0.5, 0.5)
    pixel_std: Rgb = (0.5, 0.5, 0.5)
    prefix_tokens: int = 0  # class token and registers
    layer_scale: bool = False
    patch_px: int = 14


DINOV2 = TowerConfig(
    width=1024,
    depth=23,
    heads=16,
    mlp_width=4096,
    # ImageNet's, rounded to bfloat16, as in training.
    pixel_mean=(0.484375, 0.455078125, 0.40625),
    pixel_std=(0.228515625, 0.2236328125, 0.224609375),
    prefix_tokens=5,
    layer_scale=True,
)
SIGLIP = TowerConfig(width=1152, depth=26, heads=16, mlp_width=4304)


@dataclass(frozen=True)
class LanguageConfig:
    width: int = 896
    depth: int = 24
    heads: int = 14
    key_value_heads: int = 2
    mlp_width: int = 4864
    vocabulary: int = 151936
    rope_base: float = 1e6
    norm_epsilon: float = 1e-6


@dataclass(frozen=True)
class VlmConfig:
    """A backbone from transformers. It takes the towers' place, and `language` then only tells its sizes."""

    sizes: dict[str, Any]  # its config.json
    has_tied_output: bool
    pixel_mean: Rgb
    pixel_std: Rgb
    opening_ids: tuple[int, ...]  # the chat's, up to the first image
    frame_ids: tuple[int, ...]  # each image stands before the last of these

    @property
    def kind(self) -> str:
        return self.sizes.get("model_type", "")


@dataclass(frozen=True)
class FlowConfig:
    width: int = 768
    depth: int = 16
    heads: int = 12
    steps: int = 4  # from noise to a chunk


@dataclass(frozen=True)
class ModelConfig:
    towers: tuple[TowerConfig, ...] = (DINOV2, SIGLIP)
    language: LanguageConfig = LanguageConfig()
    image_px: int = 224
    cameras: int = 2
    action_queries: int = 64
    head: Literal["improved", "original"] = "improved"
    head_heads: int = 8
    chunk_steps: int = 8
    action_size: int = 7
    state_size: int = 8
    align_projector: bool = True
    vlm: VlmConfig | None = None
    flow: FlowConfig | None = None  # in place of the L1 head
