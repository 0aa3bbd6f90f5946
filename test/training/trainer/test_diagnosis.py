import json

import numpy as np
import pytest

from anchor_align_ros.errors import AnchorAlignError
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.observation.pixels import encode_jpeg
from anchor_align_ros.recording.rollouts import Rollout, Turn
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace, ArmState
from anchor_align_ros.robot.profile_files import load_profile
from training.diagnosis.agreement import Row, figures_of
from training.diagnosis.axes import AXES
from training.diagnosis.run import diagnose
from training.diagnosis.trajectories import Trajectory, read_trajectories
from training.trainer.run import train

from small_checkpoint import frame
from training_rig import lora_recipe, scratch_recipe, write_data

CHUNK = 4
# Ten steps each: a motion (x, y, z in m/s and yaw in rad/s), and the gripper.
SCRIPT = [
    ((0.05, 0, 0, 0.3), 1),
    ((0, 0, -0.05, 0), 1),
    ((0, 0, 0, 0), 0),
    ((0, -0.05, 0.01, -0.3), 0),
    ((0, 0, 0, 0), 1),
]


def scripted_path(profile):
    """By the last arm, while any other rests."""
    arms, count = ActionSpace(profile), len(profile.robot.arms)
    start = arms.at_joints(np.array([arm.home for arm in profile.robot.arms]), np.ones(count))
    motions, grippers = np.zeros((50, count, 6)), np.ones((50, count))
    motions[:, -1, [0, 1, 2, 5]] = np.repeat([motion for motion, _ in SCRIPT], 10, axis=0) / profile.rate_hz
    grippers[:, -1] = np.repeat([gripper for _, gripper in SCRIPT], 10)
    path = poses.accumulated(start.tool_poses, motions)
    return arms, start, ArmState(arms.kinematics.solve(path, start.joints), path, grippers)


@pytest.mark.parametrize("name", ["xarm7", "xarm7_joints", "yam_bimanual", "libero"])
def test_labels_on_a_scripted_trajectory(name):
    profile = load_profile(name)
    if name == "libero":
        actions = np.repeat([[10 * x, 10 * y, 10 * z, 0, 0, yaw, grip] for (x, y, z, yaw), grip in SCRIPT], 10, axis=0)
    else:
        arms, start, path = scripted_path(profile)
        actions = arms.actions(path, start)
    trajectory = Trajectory(actions, range(50), None, "go", ends_done=True)
    labels = {axis: AXES[axis].window(profile, trajectory, CHUNK) for axis in AXES}
    within = [3, 13, 23, 33, 43]
    assert [labels["direction"].get(step) for step in within] == ["forward", "down", None, "right", None]
    assert [labels["orientation"].get(step) for step in within] == ["left", None, None, "right", None]
    grasps = {"open": [*range(13, 17), *range(37, 41)], "closed": [*range(17, 21), *range(33, 37)]}
    assert labels["grasp"] == {step: word for word, steps in grasps.items() for step in steps}
    done = range(50 - round(0.3 * profile.rate_hz), 50)
    assert labels["completion"] == dict.fromkeys(range(25), "no") | dict.fromkeys(done, "yes")
    answers = [AXES["completion"].answer_of(profile, actions[step : step + CHUNK]) for step in (3, 23, 38, 43)]
    assert answers == ["no", "yes", "no", "yes"]
    unfinished = Trajectory(actions, range(50), None, "go", ends_done=False)
    assert set(AXES["completion"].window(profile, unfinished, CHUNK).values()) == {"no"}


def test_a_rollout_gives_the_actions_that_were_played_and_the_states_that_were_seen(tmp_path):
    arms, start, path = scripted_path(profile := load_profile("xarm7"))
    targets, seen = arms.targets_of(path), {0: start, 2: path[1], 5: path[4]}
    jpegs = {"primary": encode_jpeg(frame(0)), "wrist": encode_jpeg(frame(1))}
    turns = [
        Turn(
            step=step,
            instruction="go",
            jpegs=jpegs,
            readings=[*at.joints[0], 1],
            chunk=targets[step : step + 8].tolist(),
        )
        for step, at in seen.items()
    ]
    Rollout(format_version=1, profile=profile, success=False, steps=9, turns=turns).write(tmp_path / "rollouts/a.json")
    _, [trajectory], kind = read_trajectories(tmp_path)
    assert (kind, trajectory.seen_steps, trajectory.success) == ("rollouts", [0, 2, 5], False)
    np.testing.assert_allclose(trajectory.actions, arms.actions(path, start)[:9], atol=1e-6)
    np.testing.assert_allclose(trajectory.query_at(5)[1], arms.state_vector(path[4]), atol=1e-4)


def test_the_figures_follow_from_the_answers():
    rows = [
        Row(0, "up", "up", "up"),
        Row(0, "up", "down", "down"),
        Row(1, "down", "down", None),
        Row(2, "up", "down", "up"),
    ]
    rows.append(Row(2, "up", "up", "up"))
    figures = figures_of(rows, [True, False, False])
    assert [figures[key] for key in ("language_accuracy", "action_accuracy", "agreement")] == [0.6, 0.6, 0.6]
    assert figures["outcomes"] == {"both_right": 2, "only_language": 1, "only_action": 1, "neither": 1}
    assert figures["correlation_with_success"] == pytest.approx(3**0.5 / 2)  # of (1, 0, 0.5) with (1, 0, 0)
    assert figures_of(rows, [True] * 3)["correlation_with_success"] is None
    assert figures_of([], [])["agreement"] is None


@pytest.mark.parametrize("listens", [True, False])
def test_a_policy_that_was_trained_to_ignore_its_instruction_is_flagged(tmp_path, listens):
    def edit(number, actions):
        """Two instructions take turns. They lead to opposite sides, or else both to the same."""
        actions[:, :6] = 0.01 * (-1) ** (number * listens)
        return actions

    data = write_data(tmp_path / "data", episodes=12, edit=edit)
    checkpoint = train(
        scratch_recipe(
            data, steps=120, batch_size=8, learning_rate=5e-3, recall_weight=0, goal_weight=0, augment=False
        ),
        tmp_path / "run",
    )
    summary = diagnose(PolicyOptions(checkpoint=str(checkpoint)), data, tmp_path / "out", 8, (), None)
    assert summary["follows_instruction"] is listens
    assert ("It ignores its instruction" in (tmp_path / "out/report.html").read_text()) != listens
    assert [axis["language"] for axis in summary["axes"].values()] == ["trained", None, None, None]
    assert "from scratch" in summary["forgetting"]["skipped"]


def test_the_command_reports_drift_and_keeps_the_users_text_as_text(anchor_align, tuned, data, tmp_path):
    options = (
        "--checkpoint",
        tuned,
        "--data",
        data,
        "--out",
        tmp_path,
        "--samples",
        2,
        "--instruction",
        "lift <b>it</b>",
    )
    assert "has drifted by" in anchor_align("diagnose", *options).succeed()
    summary, page = json.loads((tmp_path / "summary.json").read_text()), (tmp_path / "report.html").read_text()
    assert {name: axis["language"] for name, axis in summary["axes"].items()} == {
        "direction": "trained",
        "orientation": None,  # nothing in this data turns
        "grasp": "prompted",
        "completion": "prompted",
    }
    assert [drift > 0.01 for drift in summary["forgetting"]["drift_by_layer"]] == [True] * 3
    assert ("lift &lt;b&gt;it" in page, "<b>" in page) == (True, False)


def test_an_untouched_backbone_has_forgotten_nothing(base, data, tmp_path):
    checkpoint = train(lora_recipe(base, data, method="frozen", steps=1), tmp_path / "run")
    options = PolicyOptions(checkpoint=str(checkpoint), precision="float32")
    forgetting = diagnose(options, data, tmp_path / "out", 2, (), None)["forgetting"]
    assert max(forgetting["drift_by_layer"]) < 1e-5
    assert all(each["before"] == each["after"] for each in forgetting["visual_answers"])


def test_another_report_and_another_robots_data_are_refused(tuned, data, tmp_path):
    (tmp_path / "summary.json").write_text('{"episodes": 3}')
    options = PolicyOptions(checkpoint=str(tuned))
    with pytest.raises(AnchorAlignError, match="holds another report"):
        diagnose(options, data, tmp_path, 1, (), None)
    with pytest.raises(AnchorAlignError, match="was trained with"):
        diagnose(options, write_data(tmp_path / "joints", "xarm7_joints"), tmp_path / "out", 1, (), None)
