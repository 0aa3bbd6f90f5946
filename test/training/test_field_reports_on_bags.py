"""Failures that people have reported with bags and datasets. test_tfds.py and test_inspect.py hold two more."""

import random
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from anchor_align_ros.robot.action_space import ActionSpace, ArmState
from anchor_align_ros.robot.profile_files import load_robot_profile

from arm_rig import write_profile
from demo_bags import (
    JOINTS,
    PRIMARY,
    STATE,
    WRIST,
    Converted,
    assert_same_motion,
    demo,
    edited,
    grasp,
    in_order,
    joint_state,
    make,
    other_demo,
    plain,
    pose,
    shifted,
    sway,
    times_s,
    without,
    write_folder,
    write_mcap,
)
from model_frames import prepare_frame


@pytest.mark.parametrize("encoding", ["rgb8", "bgr8", "jpeg"])
def test_red_is_red_in_the_dataset_and_in_the_models_input(convert, encoding):
    """https://github.com/XPolicyLab/XPolicyLab/issues/116"""

    def encode(each):
        bgr = each.content.data.reshape(48, 64, 3)[..., ::-1]
        if encoding == "jpeg":
            return [
                replace(
                    each,
                    content=make(
                        "sensor_msgs/CompressedImage", each.content.header, "jpeg", cv2.imencode(".jpg", bgr)[1].ravel()
                    ),
                )
            ]
        return [each.changed(encoding="bgr8", data=bgr.ravel()) if encoding == "bgr8" else each]

    stored = convert(edited(demo(), [PRIMARY], encode)).episode.images["primary"][0]
    for pixels in (stored, prepare_frame(stored, 224)):
        np.testing.assert_allclose(pixels[:20].mean(axis=(0, 1)), (220, 30, 20), atol=3)


def pose_bag(tmp_path, convert, signs):
    """A tool that turns far about all three axes, and across the seam in roll."""
    arm = {"name": "arm", "pose_topic": "tool", "gripper": {"joint": "gripper"}, "home": [0.3, 0, 0.3, 3, 0, 0]}
    driver = {"type": "servo", "planning_frame": "base", "trajectory_topic": "joints"}
    profile = write_profile(tmp_path, robot={"model": None, "driver": driver, "arms": [arm]})
    times = np.arange(301) / 100
    turns = Rotation.from_euler("xyz", np.outer(times, [0.9, 0.45, 1.1]) + np.array([2, -0.6, 0]))
    tools = np.hstack([0.3 + np.outer(times, [0.05, -0.1, 0.02]), turns.as_quat() * signs])
    messages = in_order(demo() + [pose("/tool", *each) for each in zip(times, tools, strict=True)])
    return convert(messages, profile=profile).episode, ActionSpace(load_robot_profile(profile)), tools[::10]


def test_replayed_actions_rebuild_a_large_motion_about_three_axes(tmp_path, convert):
    """https://github.com/mani-skill/ManiSkill/issues/1138"""
    episode, arms, tools = pose_bag(tmp_path, convert, 1)
    targets = arms.targets(episode.actions.astype(float), ArmState(None, tools[:1], np.ones(1)))
    np.testing.assert_allclose(targets[:, :3], tools[1:, :3], atol=1e-6)
    assert (Rotation.from_rotvec(targets[:, 3:6]) * Rotation.from_quat(tools[1:, 3:]).inv()).magnitude().max() < 1e-5


def test_sign_flips_and_the_roll_seam_leave_deltas_small_and_unchanged(tmp_path, convert):
    """https://github.com/2toinf/X-VLA/issues/36"""
    flipped, *_ = pose_bag(tmp_path, convert, np.random.default_rng(0).choice([-1, 1], (301, 1)))
    assert_same_motion(flipped, pose_bag(tmp_path, convert, 1)[0], atol=1e-7)
    assert np.abs(flipped.actions[:, 3:6]).max() < 0.2


def test_shuffled_joints_give_the_same_episode_and_a_missing_one_is_named(convert, clean):
    """https://github.com/ros/joint_state_publisher/issues/87"""

    def shuffle(each):
        pairs = list(zip(each.content.name, each.content.position, strict=True))
        return [joint_state(each.time_s, dict(random.Random(each.received_ns).sample(pairs, 8)))]

    assert_same_motion(convert(edited(demo(), [STATE], shuffle)).episode, clean)
    renamed = edited(demo(), [STATE], lambda each: [each.changed(name=["shoulder", *each.content.name[1:]])])
    assert "no reading of joint1. The names on /xarm/joint_states: gripper, joint2," in convert(renamed).failures


def test_a_bag_whose_gripper_never_changes_draws_a_warning(tmp_path):
    """https://github.com/xArm-Developer/xarm_ros/issues/151"""
    write_mcap(tmp_path / "bags" / "good.mcap", demo())
    write_mcap(tmp_path / "bags" / "stale.mcap", other_demo(1, opening=lambda _: 1))
    sources = Converted(tmp_path / "bags").summary.sources
    assert [sources[f"bags/{name}.mcap"].warnings for name in ("good", "stale")] == [
        [],
        ["Its gripper never moves. Its reading may be stale."],
    ]


def test_idle_steps_are_trimmed_but_gripper_changes_survive(convert):
    """https://github.com/openvla/openvla/issues/139"""
    noise = np.random.default_rng(0)

    def joints(time_s):
        return sway(np.interp(time_s, [1, 2, 6, 7], [0, 1, 1, 2])) + noise.normal(0, 1e-4, 7)

    converted = convert(demo(8, joints, lambda time_s: grasp(time_s - 2.5)))
    episode = converted.episode
    np.testing.assert_allclose(10 * times_s(episode), [*range(10, 20), 35, 36, 45, 46, *range(60, 70)], atol=1e-5)
    assert episode.actions[:, 6].tolist() == [1] * 10 + [0, 0] + [1] * 12
    np.testing.assert_allclose(episode.states[:-1, :3] + episode.actions[:-1, :3], episode.states[1:, :3], atol=1e-6)
    assert converted.summary.sources["demo.mcap"].idle_steps == 56


def test_both_sources_of_actions_work_and_the_dataset_says_which(tmp_path, clean):
    """https://github.com/moojink/openvla-oft/issues/48"""
    commands = [
        joint_state(step / 10, dict(zip(JOINTS, sway(step / 10 + 0.2), strict=True)), "/arm/command")
        for step in range(31)
    ]
    bag, by_hand = (
        write_mcap(tmp_path / "a.mcap", in_order(demo() + commands)),
        write_mcap(tmp_path / "b.mcap", other_demo(1)),
    )
    commanded, measured, mixed = (
        Converted(bag, name="a"),
        Converted(bag, name="b", actions="measured"),
        Converted(bag, by_hand, name="c"),
    )
    assert [each.dataset.profile.action.source for each in (commanded, measured, mixed)] == [
        "commanded",
        "measured",
        "measured",
    ]
    np.testing.assert_allclose(commanded.episode.actions[:-2, :6], clean.actions[2:, :6], atol=1e-6)
    assert_same_motion(measured.episode, clean)
    assert_same_motion(mixed.episodes[0], clean)
    assert "no commands, such as b.mcap" in mixed.warnings
    assert "It has no commands" in Converted(bag, by_hand, name="d", actions="commanded").failures


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_bag_without_its_metadata_gives_the_same_episode(tmp_path, clean, storage):
    """https://github.com/ros2/rosbag2/issues/791"""
    (write_folder(tmp_path / "demo", demo(), storage) / "metadata.yaml").unlink()
    episode = Converted(tmp_path / "demo").episode
    assert_same_motion(episode, clean)
    assert episode.source == "demo"


@pytest.mark.parametrize(
    ("old", "new"),
    [("storage_identifier: sqlite3", "storage_identifier: ''"), ("version: 9", "version: 12"), ("duration:", "{[")],
)
def test_a_bag_with_wrong_metadata_still_reads(tmp_path, clean, old, new):
    """https://github.com/ros2/rosbag2/issues/2175"""
    metadata = write_folder(tmp_path / "demo", demo(), "SQLITE3") / "metadata.yaml"
    assert old in metadata.read_text()
    metadata.write_text(metadata.read_text().replace(old, new))
    assert_same_motion(Converted(tmp_path / "demo").episode, clean)


def test_a_second_without_frames_is_reported_and_not_filled(convert):
    """https://github.com/realsenseai/realsense-ros/issues/3472"""
    converted = convert(without(demo(4), WRIST, 1.5, 2.5))
    assert "'wrist' has a gap, with no message, for 1.00 s from 1.50 s" in converted.warnings
    assert [times_s(episode)[[0, -1]].round(3).tolist() for episode in converted.episodes] == [[0, 1.4], [2.5, 3.9]]


@pytest.mark.parametrize("definition", ["", "this is ; not a definition"])
def test_a_bad_definition_on_an_unused_topic_stops_nothing(tmp_path, clean, definition):
    """https://github.com/ros2/rosbag2/issues/1922"""
    messages = [plain("/finger", 0, "lab_msgs/Finger", 3), *demo()]
    bag = write_mcap(tmp_path / "a.mcap", messages, definitions={"lab_msgs/msg/Finger": definition})
    assert_same_motion(Converted(bag).episode, clean)


@pytest.mark.parametrize("recorder_resets", [False, True])
def test_no_delta_spans_a_clock_that_resets_to_zero(convert, clean, recorder_resets):
    """https://github.com/unitreerobotics/unitree_lerobot/issues/41"""
    zero_s = -1_700_000_000.25
    first, second = demo(), demo(joints=lambda time_s: sway(time_s, 2), instruction=None)
    received_s = (zero_s, zero_s) if recorder_resets else (0, 3.02)
    converted = convert(shifted(first, zero_s, received_s[0]) + shifted(second, zero_s, received_s[1]))
    assert (converted.warnings, len(converted.episodes)) == ("", 2)
    assert_same_motion(converted.episodes[0], clean)
    assert_same_motion(converted.episodes[1], convert(second, instruction="go").episode)
