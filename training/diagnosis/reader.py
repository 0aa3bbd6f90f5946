"""Asks a backbone questions about frames, and reads its states."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike

from anchor_align_ros.inference.frames import resampler
from anchor_align_ros.inference.policy import Policy
from anchor_align_ros.inference.queries import checked_frames
from anchor_align_ros.model.interfaces import Backbone, HiddenStates


@dataclass(frozen=True)
class Reader:
    policy: Policy  # for its cameras, its tokenizer and its way with frames
    backbone: Backbone

    @torch.inference_mode()
    def states(self, images: Mapping[str, ArrayLike], question: str) -> HiddenStates:
        policy, device = self.policy, self.backbone.action_queries.weight.device
        stored = [torch.tensor(policy.storage.as_stored(frame)) for frame in checked_frames(images, policy.cameras)]
        frames = torch.stack([resampler(*each.shape[:2], policy.config.image_px, each.device)(each) for each in stored])
        ids = torch.tensor([policy.encode.tokenizer.encode_question(question)], device=device)
        return self.backbone(frames[None].to(device), ids, torch.tensor([ids.shape[1]], device=device))

    @torch.inference_mode()
    def choose(self, images: Mapping[str, ArrayLike], question: str, words: Sequence[str]) -> str:
        """The word whose first token is likeliest to begin the answer, with a capital or without."""
        states, encode = self.states(images, question), self.policy.encode.tokenizer.encode_answer
        logits = self.backbone.token_logits(states.layers[-1][0, states.last_prompt_position[0]]).float()
        scores = [logits[[encode(word)[0], encode(word.capitalize())[0]]].logsumexp(0).item() for word in words]
        return words[int(np.argmax(scores))]
