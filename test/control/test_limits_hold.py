"""Whatever is thrown at them, no command breaks a limit. The twin's audit is the judge."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from anchor_align_ros.control.controller import Mode
from anchor_align_ros.control.limiter import Limiter
from anchor_align_ros.control.spaces import JointSpace, PoseSpace
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.twins.twin import Twin

from arm_rig import Rig

SEEDS = st.integers(0, 2**32)


def send_to_audit(twin, space, command):
    if space.kind == "pose":
        twin.audit.commanded_pose(poses.to_matrices(command[0]))
    else:
        for arm, joints in enumerate(command):
            twin.audit.commanded_joints(arm, joints)


@pytest.mark.parametrize(("name", "kind"), [("xarm7", PoseSpace), ("xarm7", JointSpace), ("yam_bimanual", JointSpace)])
@settings(max_examples=12)
@given(seed=SEEDS, spread=st.sampled_from([0.1, 0.5, 3, 100]))
def test_the_limiter_alone_follows_any_targets_within_the_limits(name, kind, seed, spread):
    arms = ActionSpace(profile := load_robot_profile(name))
    space, twin, random = kind(arms), Twin(profile, lambda: 0), np.random.default_rng(seed)
    home = space.command_of(arms.at_joints(np.array([arm.home for arm in profile.robot.arms]), None))
    limiter = Limiter(space, profile.limits, home, 0.01)
    send_to_audit(twin, space, home)
    for ticks in (150, 1, 3, 20, 150, 7, 60):
        target = space.moved(home, random.normal(0, spread, space.step_between(home, home).shape))
        for _ in range(ticks):
            send_to_audit(twin, space, limiter.follow(target))
    assert twin.audit.violations == {}
    assert np.abs(space.step_between(home, limiter.command)).max() > 0.01


def test_two_arms_that_are_sent_through_each_other_keep_their_distance():
    arms = ActionSpace(profile := load_robot_profile("yam_bimanual"))
    space, twin, home = JointSpace(arms), Twin(profile, lambda: 0), np.array([arm.home for arm in profile.robot.arms])
    limiter = Limiter(space, profile.limits, home, 0.01)
    for _ in range(250):
        send_to_audit(twin, space, limiter.follow(home + np.outer([-1.5, 1.5], np.eye(6)[0])))
    assert twin.audit.violations == {}
    assert "min_arm_distance_m" in limiter.blocked_by


@pytest.mark.parametrize("name", ["xarm7", "xarm7_joints", "yam_bimanual"])
@settings(max_examples=10)
@given(seed=SEEDS, wildness=st.sampled_from([0.003, 0.015, 0.03]), steps=st.integers(1, 40))
def test_wild_chunks_at_wild_times_break_no_limit(name, seed, wildness, steps):
    rig, random = Rig(name), np.random.default_rng(seed)
    while rig.mode == Mode.RUNNING and rig.clock.steady_s() < 3:
        still = rig.line((0, 0, 0), duration_s=steps / rig.profile.rate_hz)
        walk = random.normal(0, wildness, still.shape).cumsum(axis=0) + random.normal(0, wildness, still.shape[1])
        rig.send_chunk(still + walk, random.choice([0, 0.05, 0.3]))
        rig.run(random.choice([0.01, 0.1, 0.3, 0.6]))
    assert rig.audit.violations == {}


@pytest.mark.parametrize("name", ["xarm7", "xarm7_joints", "yam_bimanual"])
@settings(max_examples=25)
@given(data=st.data())
def test_any_numbers_are_played_within_the_limits_or_refused(name, data):
    rig = Rig(name)
    width = data.draw(st.sampled_from([len(rig.profile.action.channels)] * 5 + [1]))
    rig.send_chunk(data.draw(arrays(float, (data.draw(st.integers(0, 10)), width), elements=st.floats())))
    rig.run(0.1)
    assert rig.audit.violations == {}
    assert rig.mode == Mode.FAULT or rig.controller.run.chunks_played == 1


@pytest.mark.parametrize(
    ("limit", "spoil"),
    [
        ("speed", lambda x: x * 30),
        ("acceleration", lambda x: x * (np.arange(len(x)) > 5)),
        ("workspace", lambda x: x + 0.3),
    ],
)
def test_the_audit_sees_a_broken_limit(limit, spoil):
    twin, pose = Twin(load_robot_profile("xarm7"), lambda: 0), np.eye(4)
    for x_m in spoil(np.linspace(0, 0.01, 10)):
        pose[:3, 3] = twin.world.arms[0].tool_position_m + np.array([x_m, 0, 0])
        twin.audit.commanded_pose(pose.copy())
    assert limit in twin.audit.violations
