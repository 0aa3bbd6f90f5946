"""The CALVIN adapter's logic. CALVIN itself is on no registry, so a toy stands in for its world and its oracle."""

import json
from types import SimpleNamespace

import numpy as np

from sim_bridge.simulators.calvin import BlendedChain, Chain
from sim_bridge.simulators.calvin_chains import START_ROBOT, start_scene
from sim_bridge.simulators.episode import run_episode

CHANNELS = [*"xyzabc", "opening", "command", "drawer_m"]


class World:
    """A task named N is solved N steps after it began."""

    def __init__(self):
        self.cameras = [SimpleNamespace(name=name, render=self._render) for name in ("static", "gripper")]
        self.actions, self.renders = [], 0

    def _render(self):
        self.renders += 1
        return np.zeros((4, 4, 3)), None

    def get_info(self):
        return len(self.actions)

    def get_state_obs(self):
        return {"robot_obs": np.arange(15), "scene_obs": np.arange(24) + 100}

    def step(self, action):
        self.actions.append(action)
        return [camera.render() for camera in self.cameras], 0, False, self.get_info()

    def get_task_info_for_set(self, start, now, tasks):
        return {task for task in tasks if now - start >= task}


def play(kind, durations, chunk_at, max_steps):
    world, queries = World(), []
    chain = kind(world, world, [(steps, f"wait {steps}") for steps in durations], CHANNELS)
    rollout = run_episode(chain, lambda query: queries.append(query) or chunk_at(query.step), {}, CHANNELS, max_steps)
    return world, queries, rollout


def test_start_states_are_calvins_for_all_1000_chains(fixtures):
    chains = json.loads((fixtures / "calvin_eval_1000.json").read_text())
    assert len(chains) == 1000
    for condition, _, robot, scene in chains:
        assert (list(START_ROBOT), start_scene(condition).tolist()) == (robot, scene)


def test_each_task_has_its_own_limit_and_a_new_chunk_and_the_first_failure_ends_the_chain():
    world, queries, rollout = play(Chain, [3, 12, 13, 1, 1], lambda _: np.full((8, 7), 0.5), max_steps=12)
    assert [(each.step, each.instruction) for each in queries] == [
        (0, "wait 3"),
        (3, "wait 12"),
        (11, "wait 12"),
        (15, "wait 13"),
        (23, "wait 13"),
    ]
    assert (rollout["success"], rollout["solved_instructions"], rollout["steps"]) == (False, 2, 27)
    assert (world.renders, world.actions[0][6]) == (2 * len(queries), -1)
    assert list(queries[0].channels.values()) == [0, 1, 2, 3, 4, 5, 6, 14, 101]
    whole = play(Chain, [1] * 5, lambda _: np.ones((8, 7)), max_steps=1)[2]
    assert (whole["success"], whole["solved_instructions"]) == (True, 5)


def test_the_papers_rollout_blends_three_chunks_and_then_thresholds_the_gripper():
    chunks = np.random.default_rng(0).random((3, 8, 7))
    a, b, c = chunks
    world, queries, _ = play(BlendedChain, [99], lambda step: chunks[step % 10], max_steps=20)
    shared = [(a[t] + b[t - 1] + c[t - 2]) / 3 for t in range(2, 7)]
    expected = np.array([a[0], (a[1] + b[0]) / 2, shared[0], *shared, (b[7] + c[6]) / 2, c[7]] * 2)
    expected[:, 6] = np.where(expected[:, 6] > 0.5, 1, -1)
    np.testing.assert_allclose(world.actions, expected)
    assert [each.step for each in queries] == [0, 1, 2, 10, 11, 12]
