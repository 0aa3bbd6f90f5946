"""How a bag's streams become steps, actions and episodes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace
from training.conversion.labels import busy_steps, gripper_intent

from arm_rig import write_profile
from demo_bags import (
    HOME,
    JOINTS,
    PRIMARY,
    STATE,
    WRIST,
    XARM,
    assert_same_motion,
    demo,
    edited,
    grasp,
    header,
    image,
    in_order,
    joint_state,
    make,
    number_on,
    picture,
    plain,
    pose,
    shifted,
    stamped,
    sway,
    times_s,
    without,
)

ARMS = ActionSpace(XARM)


def tool_pose(joints):
    return ARMS.kinematics.tool_poses(joints[None])[0]


def test_steps_come_at_the_profiles_rate_with_that_moments_readings(clean):
    np.testing.assert_allclose(times_s(clean), np.arange(30) / 10, atol=1e-6)
    assert list(map(number_on, clean.images["wrist"])) == list(range(0, 90, 3))
    tools = np.array([tool_pose(sway(step / 10)) for step in range(31)])
    np.testing.assert_allclose(clean.states[:, :3], tools[:-1, :3], atol=1e-6)
    np.testing.assert_allclose(clean.states[:, 6], grasp(times_s(clean)), atol=1e-6)
    turns = Rotation.from_quat(tools[1:, 3:]) * Rotation.from_quat(tools[:-1, 3:]).inv()
    np.testing.assert_allclose(
        clean.actions[:, :6], np.hstack([np.diff(tools[:, :3], axis=0), turns.as_rotvec()]), atol=1e-6
    )


def test_the_gripper_action_is_closed_from_the_start_of_a_grasp_on_something_wide(clean):
    assert clean.actions[:, 6].tolist() == [1] * 10 + [0] * 10 + [1] * 10


def test_a_continuous_gripper_keeps_its_openings(convert, tmp_path):
    episode = convert(demo(), profile=write_profile(tmp_path, playback={"gripper": "continuous"})).episode
    np.testing.assert_allclose(episode.actions[:, 6], grasp(times_s(episode) + 0.1), atol=1e-6)


@pytest.mark.parametrize(
    ("openings", "intent"),
    [
        ([1, 0.995, 0.97, 0.94, 0.7, 0.71, 0.7, 0.74, 0.8, 0.8], [1, 1, 0, 0, 0, 0, 0, 1, 1, 1]),
        ([0.7, 0.7, 0.9, 1, 0.98, 1], [0, 0, 1, 1, 1, 1]),
        ([1, 0, 1, 0], [1, 0, 1, 0]),
        ([0.9, 0.91, 0.88], [1, 1, 1]),
        ([0.1, 0.1], [0, 0]),
    ],
)
def test_intent_follows_the_way_that_a_gripper_moves(openings, intent):
    assert gripper_intent(np.array(openings)).tolist() == intent


@pytest.mark.parametrize(
    ("camera_hz", "profile"),
    [(29.97, "xarm7"), (25, "xarm7"), (15, "xarm7"), (10, "xarm7"), (29.8, "xarm7_joints"), (30.2, "xarm7_joints")],
)
def test_no_step_sees_the_future_or_an_old_frame_whatever_the_cameras_rate(convert, camera_hz, profile):
    converted = convert(demo(8, camera_hz=camera_hz, joint_hz=47, wrist_lag_s=0.012), profile=profile)
    episode, rate_hz = converted.episode, converted.dataset.profile.rate_hz
    now_s = times_s(episode) + 1e-6
    for camera, lag_s in (("primary", 0), ("wrist", 0.012)):
        assert list(map(number_on, episode.images[camera])) == np.floor((now_s - lag_s) * camera_hz).tolist()
    joints = np.array([sway(time_s) for time_s in np.floor(now_s * 47) / 47])
    expected = ARMS.kinematics.tool_poses(joints[:, None])[:, 0, :3] if profile == "xarm7" else joints[:, :3]
    np.testing.assert_allclose(episode.states[:, :3], expected, atol=1e-6)
    assert np.diff(now_s).min() > 0
    assert 1 / np.diff(now_s).mean() == pytest.approx(rate_hz, rel=0.02)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"camera_hz": 6}, "gives new frames at 6 Hz, and the profile's rate_hz is 10"),
        ({"joint_hz": 5}, "report_type:=dev"),
        ({"joints": lambda time_s: np.degrees(sway(time_s))}, "Check that it is in radians"),
        ({"joints": lambda _: HOME, "opening": lambda _: 1}, "never moves"),
        ({"opening": lambda time_s: 850 * grasp(time_s)}, "gripper runs from 510 to 850"),
        ({"seconds": 0.5}, "only 6 steps"),
        ({"instruction": None}, "Give --instruction"),
    ],
)
def test_a_bag_that_cannot_be_trusted_is_refused_with_its_cause(convert, options, words):
    converted = convert(demo(**options))
    assert words in converted.failures
    assert "nothing was written" in converted.error


def test_a_missing_camera_lists_the_image_topics(convert):
    renamed = edited(demo(), [WRIST], lambda each: [replace(each, topic="/d405/image_rect_raw")])
    assert f"'wrist' on {WRIST}. Its other image topics: {PRIMARY}, /d405/image_rect_raw" in convert(renamed).failures


def test_missing_joints_list_the_other_joint_topics(convert):
    renamed = edited(demo(), [STATE], lambda each: [replace(each, topic="/joint_states")])
    assert "other joints on /joint_states" in convert(renamed).failures


def frozen(topic, from_s, to_s, seconds=4):
    messages = demo(seconds)
    stuck = [each for each in messages if each.topic == topic and each.time_s <= from_s][-1].content

    def repeat(each):
        return [
            replace(each, content=replace(stuck, header=each.content.header)) if from_s < each.time_s < to_s else each
        ]

    return edited(messages, [topic], repeat)


def not_numbers(each):
    return [each.changed(position=np.append(np.nan, each.content.position[1:])) if 1.5 < each.time_s < 2 else each]


GAPS = {
    "The camera 'wrist' has a gap, with no message, for 0.50 s from 1.50 s": without(demo(4), WRIST, 1.5, 2),
    "joint1 has a gap, with no message, for 0.50 s from 1.50 s": without(demo(4), STATE, 1.5, 2),
    "The camera 'primary' is frozen, and repeats one picture, for 0.50 s": frozen(PRIMARY, 1.5, 2),
    "is frozen, and repeats one reading, for 0.50 s": frozen(STATE, 1.5, 2),
    "Left out 49 readings of joint1 that are NaN": edited(demo(4), [STATE], not_numbers),
}


@pytest.mark.parametrize("words", GAPS)
def test_a_gap_splits_the_episode_and_no_step_or_action_lies_in_it(convert, words):
    converted = convert(GAPS[words], val_share=0.5)
    before, after = converted.episodes
    assert words in converted.warnings
    np.testing.assert_allclose(times_s(before), np.arange(15) / 10, atol=1e-6)
    np.testing.assert_allclose(times_s(after), 2 + np.arange(20) / 10, atol=1e-6)
    assert np.abs(before.actions[:, :3]).max() < 0.02
    assert [(each.is_complete, each.split) for each in (before, after)] == [(False, "train"), (True, "train")]
    assert "Rejected." in convert(GAPS[words], on_gap="reject").failures


def test_two_dropped_frames_are_no_gap(convert):
    assert len(convert(without(demo(), WRIST, 1.41, 1.49)).episode) == 30


def test_a_camera_that_dies_leaves_an_unfinished_episode(convert):
    converted = convert(without(demo(4), WRIST, 2.5))
    assert "for 1.50 s from 2.50 s" in converted.warnings
    assert (len(converted.episodes[0]), converted.episodes[0].is_complete) == (25, False)


def test_a_camera_that_is_frozen_throughout_is_refused(convert):
    assert "'wrist' is frozen" in convert(frozen(WRIST, 0, 9)).failures


def test_a_simulators_repeated_frames_split_nothing_while_the_arm_rests(convert):
    def clock(time_s):
        return np.interp(time_s, [0, 1.5, 2.5, 4], [0, 1.5, 1.5, 3])

    def render(each):
        return [image(each.topic, each.time_s, picture(round(30 * clock(each.time_s))))]

    converted = convert(edited(demo(4, lambda t: sway(clock(t)), lambda t: grasp(clock(t))), (PRIMARY, WRIST), render))
    assert (len(converted.episodes), len(converted.episodes[0])) == (1, 30)
    assert "while the arm stands still" in converted.warnings


def test_a_jump_is_never_an_action(convert):
    converted = convert(demo(joints=lambda time_s: sway(time_s) + 0.9 * (time_s > 1.55) * np.eye(7)[0]))
    assert "The arm jumps by" in converted.warnings
    assert [len(episode) for episode in converted.episodes] == [15, 14]


def test_a_camera_on_another_clock_is_refused_or_placed_by_its_receipt(convert, clean):
    messages = edited(demo(), [WRIST], lambda each: shifted([each], -2, received_s=0))
    assert "wrist is stamped 2.000 s behind" in convert(messages).failures
    assert_same_motion(convert(messages, receive_time=True).episode, clean)


def test_a_creep_is_kept_in_small_steps_and_a_turning_point_is_no_pause():
    creep = busy_steps(np.arange(100)[:, None] * 0.3, rate_hz=10)
    assert np.diff(creep).tolist() == [4] * 23
    assert busy_steps(np.array([[0], [5], [10], [5], [0]]), rate_hz=10).tolist() == [0, 1, 2, 3]


def test_idle_steps_can_be_kept(convert):
    assert len(convert(demo(joints=lambda time_s: sway(max(time_s, 0.9))), keep_idle=True).episode) == 30


def lead(time_s):
    return sway(time_s + 0.15)


def trajectory(time_s):
    point = make(
        "trajectory_msgs/JointTrajectoryPoint",
        lead(time_s),
        *[np.empty(0)] * 3,
        make("builtin_interfaces/Duration", 0, 0),
    )
    return stamped("/arm/command", time_s, "trajectory_msgs/JointTrajectory", list(JOINTS), [point]).changed(
        header=header(0)
    )


def as_the_arm_node(time_s):
    numbers = poses.to_numbers(tool_pose(lead(time_s)))
    return joint_state(
        time_s,
        {f"command.{name}": value for name, value in zip(XARM.action.channels, numbers, strict=False)},
        "/arm/command",
    )


COMMANDS = {
    "joints": lambda time_s: joint_state(time_s, dict(zip(JOINTS, lead(time_s), strict=True)), "/arm/command"),
    "trajectory": trajectory,
    "pose": lambda time_s: pose("/arm/arm/command_pose", time_s, tool_pose(lead(time_s))),
    "arm node": as_the_arm_node,
}


@pytest.mark.parametrize("form", COMMANDS)
def test_each_kind_of_command_gives_the_same_actions(convert, clean, form):
    grips = [
        plain("/arm/gripper_command", time_s, "std_msgs/Float64", opening)
        for time_s, opening in ((0.85, 0.0), (1.85, 1.0))
    ]
    converted = convert(in_order([*demo(), *grips, *map(COMMANDS[form], np.arange(151) / 50)]))
    episode, tools = converted.episode, np.array([tool_pose(lead(step / 10)) for step in range(31)])
    assert converted.dataset.profile.action.source == "commanded"
    np.testing.assert_array_equal(episode.states, clean.states)
    np.testing.assert_allclose(episode.actions[:, :6], poses.motion_between(tools[:-1], tools[1:]), atol=1e-6)
    assert episode.actions[:, 6].tolist() == [1] * 8 + [0] * 10 + [1] * 12


def test_an_arm_stays_where_it_is_until_its_first_command(convert):
    commands = map(COMMANDS["joints"], np.arange(50, 151) / 50)
    episode = convert(in_order([*demo(), *commands]), profile="xarm7_joints").episode
    np.testing.assert_allclose(episode.actions[[2, 59], :7], [sway(0.1), lead(2)], atol=1e-6)


def test_commands_in_another_frame_are_refused(convert):
    commands = [
        pose("/arm/arm/command_pose", step / 10, tool_pose(sway(step / 10)) + 0.4 * np.eye(7)[0]) for step in range(31)
    ]
    assert "The commands are far from the arm" in convert(in_order([*demo(), *commands])).failures


def with_vendor_gripper(readings):
    """As xarm_ros2 publishes it: apart from the joints, and only during an action goal."""
    arm = edited(demo(4), [STATE], lambda each: [each.changed(name=list(JOINTS), position=each.content.position[:7])])
    return in_order(arm + [joint_state(time_s, {"drive_joint": value}) for time_s, value in readings])


def test_a_plain_bags_gripper_comes_from_the_vendors_joint(convert):
    goal_times_s = [0, 0.5, *np.arange(100, 121) / 100, *np.arange(200, 221) / 100]
    converted = convert(with_vendor_gripper((time_s, 0.85 * (1 - grasp(time_s))) for time_s in goal_times_s))
    assert_same_motion(converted.episodes[0], convert(demo(4)).episode, atol=1e-6)
    assert "drive_joint, goes silent for 1.8 s" in converted.warnings


@pytest.mark.parametrize("readings", [[(step / 2, 0) for step in range(9)], []])
def test_a_gripper_that_never_moves_is_refused_unless_the_task_has_no_grasp(convert, tmp_path, readings):
    refused = convert(with_vendor_gripper(readings))
    assert all(words in refused.failures + refused.error for words in ("action goal", "--no-grasp"))
    assert not list(tmp_path.rglob("dataset_info.json"))
    assert convert(with_vendor_gripper(readings), no_grasp=True).episode.actions[:, 6].tolist() == [1] * 40


@pytest.mark.parametrize(
    ("type_name", "markers", "spans_s"),
    [
        (
            "String",
            {0.5: "start", 2.5: "stop", 3: "Episode_START", 4: "failed", 4.2: "start"},
            [(0.5, 2.3), (4.2, 5.9)],
        ),
        ("String", {0.5: "start", 2.5: "stop", 3: "start", 5: "stop", 5.2: "discard"}, [(0.5, 2.3)]),
        ("Bool", {0: False, 0.5: True, 1: True, 2.5: False, 3: False, 4.2: True}, [(0.5, 2.3), (4.2, 5.9)]),
        ("Int32", {0: 0, 1: 0, 3: 1, 4: 1}, [(0, 2.8), (3, 5.9)]),
        ("Empty", {0.5: 0, 3: 0}, [(0.5, 2.8), (3, 5.9)]),
    ],
)
def test_markers_split_a_bag_even_if_the_recorders_clock_differs(convert, type_name, markers, spans_s):
    marks = [plain("/mark", time_s, f"std_msgs/{type_name}", value) for time_s, value in markers.items()]
    if type_name == "Empty":
        marks = [replace(each, content=make("std_msgs/Empty")) for each in marks]
    converted = convert(shifted(in_order(demo(6) + marks), 0, received_s=500), marker_topic="mark")
    np.testing.assert_allclose([times_s(episode)[[0, -1]] for episode in converted.episodes], spans_s, atol=1e-6)
    assert all(episode.is_complete for episode in converted.episodes)


def test_an_unknown_marker_is_never_guessed(convert):
    assert (
        "A marker says 'pause'"
        in convert([plain("/m", 0, "std_msgs/String", "pause"), *demo()], marker_topic="/m").failures
    )
    assert "no marker on /m" in convert(demo(), marker_topic="m").failures


def test_a_new_instruction_starts_a_new_episode_unless_one_is_given(convert):
    messages = in_order([*demo(), plain("/instruction", 1.45, "std_msgs/String", " put it\ndown ")])
    assert [(each.instruction, len(each)) for each in convert(messages).episodes] == [
        ("lift the mug", 14),
        ("put it down", 15),
    ]
    assert all(each.is_complete for each in convert(messages).episodes)
    given = convert(messages, instruction="tidy up")
    assert [(each.instruction, len(each)) for each in given.episodes] == [("tidy up", 30)]
    assert "was replaced" in given.warnings


def test_a_frame_that_cannot_be_decoded_is_never_replaced(convert):
    messages = edited(demo(), [WRIST], lambda each: [each.changed(step=7) if each.time_s == 1 else each])
    assert f"A frame on {WRIST} cannot be used" in convert(messages).failures


def test_a_vendors_gripper_that_first_speaks_at_the_grasp_loses_none_of_the_reach(convert):
    readings = [(time_s, 0.85 * (1 - grasp(time_s - 1))) for time_s in np.arange(200, 221) / 100]
    converted = convert(with_vendor_gripper(readings))
    assert converted.episodes[0].actions[:, 6].tolist() == [1] * 20 + [0] * 20
    assert "goes silent for 2.0 s" in converted.warnings


def test_a_cameras_gap_over_a_grasp_is_a_gap_though_the_arm_rests(convert):
    def rests(each):
        return [
            each
            if "drive_joint" in each.content.name
            else each.changed(position=sway(np.interp(each.time_s, [0, 1.5, 2.5, 4], [0, 1.5, 1.5, 3])))
        ]

    messages = edited(with_vendor_gripper([(0, 0), (2, 0.3), (2.1, 0.5)]), [STATE], rests)
    assert "Rejected" in convert(without(messages, WRIST, 1.6, 2.4), on_gap="reject").failures


@pytest.mark.parametrize("offset_s", [-3600, -2, 3600])
def test_commands_from_a_machine_with_another_clock_give_the_same_actions(convert, offset_s):
    commands = list(map(COMMANDS["joints"], np.arange(151) / 50))
    expected = convert(in_order(demo() + commands)).episode
    assert_same_motion(convert(in_order(demo() + shifted(commands, offset_s, received_s=0))).episode, expected)


def test_commands_that_stop_while_the_arm_moves_on_never_become_actions(convert):
    converted = convert(in_order([*demo(), *map(COMMANDS["joints"], np.arange(76) / 50)]))
    assert "moves away from a command that stays the same" in converted.warnings
    assert [(len(each), each.is_complete) for each in converted.episodes] == [
        (17, False)
    ]  # it reaches the last at 1.65 s
    assert "--actions measured" in convert(in_order([*demo(), COMMANDS["joints"](0)])).failures


def test_a_gripper_command_that_is_never_taken_back_hides_no_release(convert):
    converted = convert(in_order([*demo(), plain("/arm/gripper_command", 0.85, "std_msgs/Float64", 0.0)]))
    assert "The gripper moves away from a command" in converted.warnings
    assert times_s(converted.episodes[0])[-1] < 2


def test_unstamped_commands_keep_their_place_under_a_slow_simulators_clock(convert):
    grips = [
        plain("/arm/gripper_command", time_s, "std_msgs/Float64", value) for time_s, value in ((0.85, 0.0), (1.85, 1.0))
    ]
    slow = [replace(each, received_ns=each.received_ns + round(each.time_s * 1e9)) for each in in_order(demo() + grips)]
    assert convert(slow).episode.actions[:, 6].tolist() == [1] * 8 + [0] * 10 + [1] * 12


def test_a_trigger_that_eases_and_fingers_that_sag_mean_nothing():
    assert gripper_intent(np.array([1, 0, 0, 0.1, 0.2, 0.2, 0.2, 0.2, 0.2, 1]), is_command=True).tolist() == [1] + [
        0
    ] * 8 + [1]
    assert gripper_intent(np.array([1, 0.93, 0.93, 0.93, 0.93, 0.93, 0.7, 0.4, 0.4, 0.47])).tolist() == [1] * 6 + [
        0
    ] * 3 + [1]


def test_no_frame_is_stored_twice_and_dropped_ones_are_counted(convert):
    jitter = np.random.default_rng(0)
    uneven = edited(demo(wrist_lag_s=0.002), (PRIMARY, WRIST), lambda each: shifted([each], jitter.normal(0, 0.003)))
    converted = convert(in_order(without(uneven, WRIST, 1.52, 1.58)), profile="xarm7_joints")
    [episode] = converted.episodes
    assert len(episode) > 84
    assert all(np.diff(list(map(number_on, frames))).min() > 0 for frames in episode.images.values())
    assert "were dropped" in converted.warnings


def test_a_joint_that_starts_briskly_while_the_others_move_was_not_frozen(convert):
    def joints(time_s):
        return np.append(sway(time_s)[:6], 0.6 * max(np.floor(time_s * 50) / 50 - 2, 0) + 0.05 * (time_s > 1))

    assert len(convert(demo(joints=joints)).episode) == 30


def test_one_very_late_message_and_one_malformed_one_cost_nothing(convert, clean):
    late = edited(
        demo(), [STATE], lambda each: [replace(each, received_ns=each.received_ns + 1_500_000_000 * (each.time_s == 1))]
    )
    converted = convert(in_order([*late, joint_state(2, {"head": 0}).changed(name=["head", "neck"])]))
    assert_same_motion(converted.episodes[0], clean)
    assert "Left out 1 messages" in converted.warnings
