"""Finds a profile's sensor channels in a bag, whose gripper may be the vendor's and not ours."""

from collections import defaultdict

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.names import COMMAND_PREFIX
from anchor_align_ros.observation.streams import NS_PER_S
from anchor_align_ros.recording.topics import arms_of, bag_topic
from anchor_align_ros.robot.arms import GripperJoint
from anchor_align_ros.robot.profile import Profile, RobotProfile
from training.conversion.faults import with_repeats_marked
from training.conversion.motions import check_opening
from training.conversion.tracks import BagTracks, Track

STALE_GRIPPER_ADVICE = (
    "An xArm's driver reports its gripper only during an action goal, so record with `anchor-align record`, which "
    "polls it. If the task has no grasp, add --no-grasp."
)
_SILENCE_S = 1.0
_QUATERNION_PARTS = (".qx", ".qy", ".qz", ".qw")


def held_at(track: Track, stamps_ns: np.ndarray, before: float = np.nan) -> np.ndarray:
    """For what stays in force until it is changed."""
    return np.append(before, track.values)[np.searchsorted(track.stamps_ns, stamps_ns, "right")]


class BagSensors:
    def __init__(self, profile: Profile, tracks: BagTracks, no_grasp: bool):
        self._profile, channels = profile, tracks.channels
        self._stand_ins: dict[GripperJoint, GripperJoint | None] = {}  # for ours; None where a task needs none
        own = [arm.gripper for arm in arms_of(profile)]
        for index, gripper in enumerate(own):
            if gripper.joint not in channels:
                vendors = [each for each in profile.recording.grippers[index : index + 1] if each.joint in channels]
                if vendors or no_grasp:
                    self._stand_ins[gripper] = next(iter(vendors), None)
        self.dense = [name for name in profile.sensor_channels if name not in {each.joint for each in self._stand_ins}]
        if missing := [name for name in self.dense if name not in channels]:
            others = sorted(name for name in channels if not name.startswith(COMMAND_PREFIX))
            advice = STALE_GRIPPER_ADVICE if set(missing) <= {gripper.joint for gripper in own} else ""
            if tracks.other_joint_topics:
                advice = (
                    f"It has other joints on {', '.join(tracks.other_joint_topics)}: name a topic under state.topic, "
                    f"or single readings under recording.fields. {advice}"
                )
            raise InputError(
                f"It has no reading of {', '.join(missing)}. The names on {bag_topic(profile.state.topic)}: "
                f"{', '.join(others[:50]) or 'none'}. {advice}".strip()
            )
        if not isinstance(profile, RobotProfile):
            declared = {gripper.joint: gripper for gripper in profile.recording.grippers}
            names = [profile.action.channels[index] for index in profile.gripper_indices]
            own = [declared.get(name) or GripperJoint(joint=name) for name in names]
        self._grippers = {gripper.joint for gripper in own}
        for gripper in filter(None, (self._stand_ins.get(gripper, gripper) for gripper in own)):
            check_opening(gripper, channels[gripper.joint].values)

    def warnings(self, tracks: BagTracks) -> list[str]:
        warnings = []
        received_ns = next(iter(tracks.cameras.values())).received_ns
        for vendor in filter(None, self._stand_ins.values()):
            heard_ns = np.concatenate([received_ns[:1], tracks.channels[vendor.joint].received_ns, received_ns[-1:]])
            silence_s = np.diff(heard_ns).max() / NS_PER_S
            if silence_s > _SILENCE_S:
                warnings.append(
                    f"The gripper, {vendor.joint}, goes silent for {silence_s:.1f} s, and is taken to have stood "
                    "still. That holds only if action goals alone moved it."
                )
        return warnings

    def dense_tracks(self, run: BagTracks) -> dict[str, Track]:
        """A gripper that is polled, and a quaternion that flips its sign, leap without having been frozen."""
        tracks, max_skew_ns = (
            {name: run.channels[name] for name in self.dense},
            round(self._profile.limits.max_skew_s * NS_PER_S),
        )
        arms = {name: arm.name for arm in arms_of(self._profile) for name in arm.joints}
        together = defaultdict(list)
        for name, track in tracks.items():
            if name not in self._grippers and not name.endswith(_QUATERNION_PARTS):
                together[arms.get(name), hash(track.order.tobytes())].append(name)
        for names in together.values():
            tracks |= zip(names, with_repeats_marked([tracks[name] for name in names], max_skew_ns), strict=True)
        return tracks

    def held_tracks(self, run: BagTracks) -> list[Track]:
        return [run.channels[vendor.joint] for vendor in self._stand_ins.values() if vendor]

    def stand_in_readings(self, run: BagTracks, stamps_ns: np.ndarray) -> dict[str, np.ndarray]:
        """Our grippers', from the vendor's. It speaks as soon as it moves, so its first reading held before."""
        readings = {}
        for ours, vendor in self._stand_ins.items():
            openings = np.ones(len(stamps_ns))
            if vendor:
                if not (track := run.channels[vendor.joint]):
                    raise InputError(f"It has no reading of {vendor.joint}. {STALE_GRIPPER_ADVICE}")
                openings = vendor.opening(held_at(track, stamps_ns, before=track.values[0]))
            readings[ours.joint] = ours.reading(openings)
        return readings
