"""Runs the model's independent parts side by side on a GPU, which one query's products are too small to fill."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from anchor_align_ros.model.prismatic import PrismaticBackbone
from anchor_align_ros.model.vla import AnchorAlignModel


class Overlapped:
    """The model's forward pass. A second stream takes the first tower, and then each head block as soon as its
    language layer is done.

    A tensor that crosses streams lives until they join, so the allocator never hands it out early.
    """

    def __init__(self, model: AnchorAlignModel, device: torch.device):
        backbone = model.backbone
        assert isinstance(backbone, PrismaticBackbone)
        self._model, self._side = model, torch.cuda.Stream(device, priority=-1)
        self._layers_done: list[torch.cuda.Event] = []
        first, last = backbone.towers[0], backbone.towers[-1]
        first.forward = partial(self._beside, first.forward)
        last.register_forward_hook(self._join)
        for part in [*backbone.language.layers[:-1], backbone.language.norm]:
            part.register_forward_hook(self._note_layer)

    def __call__(self, frames: Tensor, prompt_ids: Tensor, prompt_lengths: Tensor, state: Tensor) -> Tensor:
        self._layers_done = []
        states = self._model.backbone(frames, prompt_ids, prompt_lengths)
        with torch.cuda.stream(self._side):
            self._layers_done[0].wait()
            layers = _AwaitedLayers(states.layers, self._layers_done)
            actions = self._model.actions(replace(states, layers=layers), state)
        self._join()
        return actions

    def _beside(self, forward: Callable[[Tensor], Tensor], frames: Tensor) -> Tensor:
        self._side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._side):
            return forward(frames)

    def _join(self, *_: object) -> None:
        torch.cuda.current_stream().wait_stream(self._side)

    def _note_layer(self, *_: object) -> None:
        self._layers_done.append(torch.cuda.current_stream().record_event())


class _AwaitedLayers(list[Tensor]):
    """A stream that iterates over them waits for each one in turn."""

    def __init__(self, layers: list[Tensor], done: list[torch.cuda.Event]):
        super().__init__(layers)
        self._done = done

    def __iter__(self) -> Iterator[Tensor]:
        for layer, done in zip(super().__iter__(), self._done, strict=True):
            done.wait()
            yield layer
