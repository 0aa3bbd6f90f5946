import random

import numpy as np
import pytest

from anchor_align_ros.robot.profile_files import load_profile
from sim_bridge.libero import SUITES, Libero, axis_angle, controller_action, import_libero
from sim_bridge.loop import run_episode

PROFILE = load_profile("libero")


class Recorder:
    """Plays fixed chunks, and keeps what it was shown."""

    def __init__(self, actions):
        self.actions, self.seen, self.details = actions, {}, {}

    def begin_episode(self, instruction):
        self.instruction = instruction

    def query(self, images, channels, step):
        self.seen[step] = images, [channels[name] for name in PROFILE.state.channels]
        return self.actions[step : step + 8]


def plain_loop(suite_name, task, episode, seed, actions):
    """LIBERO as its own examples use it, rendering at every step."""
    from libero.libero.benchmark import get_benchmark_dict
    from libero.libero.envs import OffScreenRenderEnv

    suite = get_benchmark_dict()[suite_name]()
    random.seed(seed)
    np.random.seed(seed)
    path = suite.get_task_bddl_file_path(task)
    environment = OffScreenRenderEnv(bddl_file_name=path, camera_heights=256, camera_widths=256)
    environment.seed(seed)
    environment.reset()
    environment.set_init_state(suite.get_task_init_states(task)[episode])
    commands = [[0] * 6 + [-1]] * 10 + [[*action[:6], -1 if action[6] > 0.5 else 1] for action in actions]
    observations = [environment.step(command)[0] for command in commands][9:]
    environment.close()
    return observations


@pytest.mark.parametrize(("suite", "task"), [("libero_spatial", 4), ("libero_10", 2)])
def test_frames_and_states_equal_a_plain_loops_and_only_they_are_rendered(monkeypatch, suite, task):
    import_libero()
    from robosuite.utils.binding_utils import MjSim
    from robosuite.utils.transform_utils import quat2axisangle

    actions = np.random.default_rng(0).uniform([-1] * 6 + [0], 1, (24, 7))
    expected = plain_loop(suite, task, episode=3, seed=700_003 + 1000 * task, actions=actions)

    renders, render = [], MjSim.render
    monkeypatch.setattr(MjSim, "render", lambda self, **view: renders.append(view) or render(self, **view))
    recorder = Recorder(actions)
    with Libero(suite).start(task, episode=3, seed=7) as episode:
        run_episode(episode, recorder, PROFILE, max_steps=24, show_step=lambda step: None)

    assert (list(recorder.seen), len(renders)) == ([0, 8, 16], 6)
    for step, (images, state) in recorder.seen.items():
        plain = expected[step]
        np.testing.assert_array_equal(images["primary"], np.rot90(plain["agentview_image"], 2))
        np.testing.assert_array_equal(images["wrist"], np.rot90(plain["robot0_eye_in_hand_image"], 2))
        rotation = quat2axisangle(plain["robot0_eef_quat"])
        np.testing.assert_array_equal(state, [*plain["robot0_eef_pos"], *rotation, *plain["robot0_gripper_qpos"]])


def test_an_episode_may_outlast_robosuites_horizon():
    with Libero("libero_goal").start(task=0, episode=0, seed=7) as episode:
        episode._environment.env.timestep = 999
        assert [episode.step(np.zeros(7), render=False) for _ in range(3)] == [False] * 3


def test_task_and_episode_counts_are_liberos():
    import_libero()
    from libero.libero.benchmark import get_benchmark_dict

    for name in SUITES:
        ours, theirs = Libero(name), get_benchmark_dict()[name]()
        assert (ours.task_count, ours.episodes_per_task) == (theirs.n_tasks, len(theirs.get_task_init_states(0)))


def test_the_quaternions_sign_is_kept():
    np.testing.assert_allclose(axis_angle(np.array([np.sin(1.6), 0, 0, np.cos(1.6)])), [3.2, 0, 0])
    np.testing.assert_array_equal(axis_angle(np.array([0, 0, 0, 1.0000001])), [0, 0, 0])


def test_the_gripper_opens_above_one_half():
    assert [controller_action(np.full(7, value))[6] for value in (0, 0.49, 0.5, 0.51, 1.2)] == [1, 1, 0, -1, -1]
