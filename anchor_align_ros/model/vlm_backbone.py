"""Backbones from transformers. Their sequence is: the chat's opening, the images, the prompt, queries, padding."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel
from transformers.initialization import no_init_weights
from transformers.modeling_layers import GradientCheckpointingLayer

from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.interfaces import Backbone, HiddenStates
from anchor_align_ros.model.qwen import small_embedding


class VlmBackbone(Backbone):
    """Each kind says how pixels become tokens. Its weights are unset until they are loaded."""

    is_capturable = False  # transformers' towers read sizes back from the device
    part_names: dict[str, str]  # from transformers' names to ours
    pixel_mean: Tensor
    pixel_std: Tensor
    opening_ids: Tensor
    frame_ids: Tensor
    vision: Any
    language: Any

    def __init__(self, config: ModelConfig):
        super().__init__()
        vlm = config.vlm
        assert vlm is not None
        self.sizes = AutoConfig.for_model(**vlm.sizes)
        # Not on the meta device, where its rotary frequencies would be lost. Untouched memory costs nothing.
        with torch.device("cpu"), no_init_weights():
            whole = AutoModel.from_config(self.sizes, dtype=torch.float32, attn_implementation="sdpa")
        for theirs, ours in self.part_names.items():
            self.add_module(ours, whole.get_submodule(theirs))
        width = config.language.width
        self.output = None if vlm.has_tied_output else small_embedding(config.language.vocabulary, width)
        self.action_queries = small_embedding(config.action_queries, width)
        for name in ("pixel_mean", "pixel_std", "opening_ids", "frame_ids"):
            self.register_buffer(name, torch.tensor(getattr(vlm, name), device="cpu"), persistent=False)

    @abstractmethod
    def _image_tokens(self, pixels: Tensor) -> Tensor:
        """Scaled (images, RGB, size, size) to (images, tokens, width)."""

    def _positions(self, images: Tensor, length: int) -> Tensor | None:
        """None counts them from 0."""
        return None

    def token_tables(self) -> list[nn.Embedding]:
        return [self.language.embed_tokens, *filter(None, [self.output])]

    def blocks(self) -> Iterator[nn.Module]:
        return (module for module in self.modules() if isinstance(module, GradientCheckpointingLayer))

    def embed_frames(self, frames: Tensor) -> Tensor:
        """(batch, cameras, tokens, width)."""
        pixels = (frames.flatten(0, 1).float() / 255 - self.pixel_mean) / self.pixel_std
        pixels = pixels.permute(0, 3, 1, 2).to(next(self.vision.parameters()).dtype)
        return self._image_tokens(pixels).unflatten(0, frames.shape[:2])

    def forward(self, frames: Tensor, prompt_ids: Tensor, prompt_lengths: Tensor) -> HiddenStates:
        images, embed = self.embed_frames(frames), self.language.embed_tokens
        before, after = embed(self.frame_ids[:-1]), embed(self.frame_ids[-1:])
        framed = [part.expand(*images.shape[:2], -1, -1) for part in (before, images, after)]
        scene = embed(self.opening_ids).expand(len(images), -1, -1), torch.cat(framed, dim=2).flatten(1, 2)
        inputs = torch.cat([*scene, self.embed_prompt_and_queries(prompt_ids, prompt_lengths)], dim=1)
        outputs = self.language(
            inputs_embeds=inputs.to(self.language.norm.weight.dtype),
            position_ids=self._positions(images, inputs.shape[1]),
            output_hidden_states=True,
            use_cache=False,
        )
        scene_tokens = sum(part.shape[1] for part in scene)
        return HiddenStates(
            list(outputs.hidden_states[1:]), scene_tokens, *self.read_positions(scene_tokens, prompt_lengths)
        )


class SmolVlm(VlmBackbone):
    part_names = {"vision_model": "vision", "connector": "projector", "text_model": "language"}  # noqa: RUF012
    projector: nn.Module

    def _image_tokens(self, pixels: Tensor) -> Tensor:
        return self.projector(self.vision(pixels).last_hidden_state)


class QwenVl(VlmBackbone):
    part_names = {"visual": "vision", "language_model": "language"}  # noqa: RUF012

    def _image_tokens(self, pixels: Tensor) -> Tensor:
        """Its tower takes a list of patches, with those that merge side by side, each repeated as a still video."""
        sizes = self.sizes.vision_config
        patch_px, merged, side = sizes.patch_size, sizes.spatial_merge_size, pixels.shape[-1] // sizes.patch_size
        cut = (side // merged, merged, patch_px)
        patches = pixels.reshape(len(pixels), 3, *cut, *cut).permute(0, 2, 5, 3, 6, 1, 4, 7)
        patches = patches.reshape(-1, 3, 1, patch_px**2).expand(-1, -1, sizes.temporal_patch_size, -1).flatten(1)
        grids = torch.tensor([[1, side, side]] * len(pixels), device=pixels.device)
        return self.vision(patches, grid_thw=grids).pooler_output.unflatten(0, (len(pixels), -1))

    def _positions(self, images: Tensor, length: int) -> Tensor:
        """Time, row and column. An image is one moment, and the text goes on from its largest number."""
        batch, cameras, tokens, _ = images.shape
        side = round(tokens**0.5)
        grid = torch.cartesian_prod(*map(torch.arange, (1, side, side)))
        parts, next_position = [], 0
        for text_tokens in [len(self.opening_ids) + len(self.frame_ids) - 1] + [len(self.frame_ids)] * (cameras - 1):
            parts.append(torch.arange(text_tokens)[:, None].expand(-1, 3) + next_position)
            parts.append(grid + next_position + text_tokens)
            next_position += text_tokens + side
        parts.append(torch.arange(length - sum(map(len, parts)))[:, None].expand(-1, 3) + next_position)
        return torch.cat(parts).T[:, None].expand(-1, batch, -1).to(images.device)


BACKBONES: dict[str, type[VlmBackbone]] = {"smolvlm": SmolVlm, "qwen2_5_vl": QwenVl}
