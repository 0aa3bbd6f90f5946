"""What the policy node and the evaluation loop ask of a policy, trained or scripted."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Protocol

import numpy as np

from anchor_align_ros.errors import InputError, needs_extra
from anchor_align_ros.inference.int8_accuracy import VERDICT, check_fit_for_robot, stored_verdict
from anchor_align_ros.inference.options import EXPERT, PolicyOptions, is_url
from anchor_align_ros.plugins import load_plugin
from anchor_align_ros.robot.profile import Profile, RobotProfile

if TYPE_CHECKING:
    from anchor_align_ros.inference.monitor import DirectionMonitor
    from anchor_align_ros.inference.policy import Policy
    from anchor_align_ros.inference.serving.client import RemotePolicy

Query = tuple[Mapping[str, np.ndarray], np.ndarray, str]  # the arguments of `predict`, which nodes give as arrays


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


def load_trained(options: PolicyOptions, benchmark: str | None = None, with_sha256: bool = False) -> "Policy":
    """In this process."""
    if is_url(options.checkpoint) or options.checkpoint == EXPERT:
        raise InputError("This needs a trained checkpoint's own files. Name its folder, its place on the Hub, or demo.")
    with needs_extra("policy"):
        from anchor_align_ros.inference.policy import Policy
        from anchor_align_ros.model.loading import checkpoint_folder, checkpoint_sha256

    folder = checkpoint_folder(options.checkpoint)  # once, since a run may save a newer one meanwhile
    is_int8 = options.precision == "int8"
    with ThreadPoolExecutor(1) as beside:
        sha256 = beside.submit(checkpoint_sha256, folder) if with_sha256 or is_int8 else None
        policy = Policy.load(
            folder, options.device, options.precision, options.statistics_key, benchmark, options.compile
        )
    if sha256:
        policy.details["checkpoint_sha256"] = sha256.result()
    if is_int8:
        policy.details[VERDICT] = stored_verdict(policy.details)
    return policy


def _connect(options: PolicyOptions, benchmark: str | None) -> "RemotePolicy":
    from anchor_align_ros.inference.serving.client import RemotePolicy

    if given := options.model_dump(include={"device", "precision", "compile"}, exclude_defaults=True):
        raise InputError(f"The server decides {' and '.join(given)}. Give that to `anchor-align serve`, and not here.")
    policy = RemotePolicy(options.checkpoint)
    policy.check_statistics(options.statistics_key, benchmark)
    return policy


def open_policy(
    options: PolicyOptions,
    profile: Profile,
    benchmark: str | None = None,
    is_simulated: bool = False,
    monitor: "DirectionMonitor | None" = None,
) -> ChunkPolicy:
    """Loads or connects to a policy, and refuses one that was trained for another meaning than `profile`'s."""
    policy: ChunkPolicy
    scene = None
    if options.checkpoint == EXPERT:
        model = profile.robot.model if isinstance(profile, RobotProfile) else None
        if model is None and isinstance(profile, RobotProfile):
            raise InputError(f"The profile {profile.name!r} has no robot.model, so there is no expert for it.")
        policy, action_source = load_plugin("expert", model.name if model else profile.name)(profile), "measured"
    else:
        is_remote = is_url(options.checkpoint)
        policy = trained = (
            _connect(options, benchmark) if is_remote else load_trained(options, benchmark, bool(benchmark))
        )
        profile.check_same_meaning(trained.profile)
        assert trained.profile is not None
        action_source = trained.profile.action.source
        if is_simulated:
            policy.details.pop(VERDICT, None)  # or measuring would keep an evaluation from resuming
        else:
            check_fit_for_robot(policy.details)
        policy, scene = monitor.watching(trained) if monitor else trained, trained.scene
    policy.details["checkpoint"] = options.checkpoint
    if isinstance(profile, RobotProfile):
        from anchor_align_ros.inference.robot_policy import RobotPolicy  # SciPy would slow `--help`

        return RobotPolicy(policy, profile, action_source, scene)
    return policy
