"""What the policy node and the evaluation loop ask of a policy, trained or scripted."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from anchor_align_ros.errors import InputError, needs_extra
from anchor_align_ros.inference.options import EXPERT, PolicyOptions
from anchor_align_ros.plugins import load_plugin
from anchor_align_ros.robot.profile import Profile, RobotProfile

Query = tuple[Mapping[str, np.ndarray], np.ndarray, str]  # the arguments of `predict`


class ChunkPolicy(Protocol):
    details: dict[str, str]  # what diagnostics and results should say about it
    extra_channels: tuple[str, ...]  # read after the profile's sensor channels, such as true object positions

    def check_instruction(self, instruction: str) -> None:
        """Raises InputError for an instruction that it cannot take."""

    def predict(self, images: Mapping[str, np.ndarray], state: np.ndarray, instruction: str) -> np.ndarray:
        """(chunk steps, the profile's action channels)."""


def predict_all(policy: ChunkPolicy, queries: Sequence[Query]) -> list[np.ndarray]:
    """Together, if it has a `predict_batch`."""
    if predict_batch := getattr(policy, "predict_batch", None):
        return list(predict_batch(queries))
    return [policy.predict(*query) for query in queries]


def open_policy(options: PolicyOptions, profile: Profile, benchmark: str | None = None) -> ChunkPolicy:
    """Loads a policy, and refuses one that was trained for another meaning than `profile`'s."""
    policy: ChunkPolicy
    if options.checkpoint == EXPERT:
        model = profile.robot.model if isinstance(profile, RobotProfile) else None
        if model is None and isinstance(profile, RobotProfile):
            raise InputError(f"The profile {profile.name!r} has no robot.model, so there is no expert for it.")
        policy, action_source = load_plugin("expert", model.name if model else profile.name)(profile), "measured"
    else:
        with needs_extra("policy"):
            from anchor_align_ros.inference.policy import Policy
            from anchor_align_ros.model.loading import checkpoint_folder, checkpoint_sha256

        folder = checkpoint_folder(options.checkpoint)  # once, since a run may save a newer one meanwhile
        policy = Policy.load(
            folder, options.device, options.precision, options.statistics_key, benchmark, options.compile
        )
        if benchmark:
            policy.details["checkpoint_sha256"] = checkpoint_sha256(folder)
        profile.check_same_meaning(policy.profile)
        assert policy.profile is not None
        action_source = policy.profile.action.source
    policy.details["checkpoint"] = options.checkpoint
    if isinstance(profile, RobotProfile):
        from anchor_align_ros.inference.robot_policy import RobotPolicy  # SciPy would slow `--help`

        return RobotPolicy(policy, profile, action_source)
    return policy
