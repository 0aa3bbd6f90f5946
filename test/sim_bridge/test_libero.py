"""Real LIBERO, PRO and Plus, in their own environment."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from anchor_align_ros.errors import AnchorAlignError
from sim_bridge.loop import evaluate
from sim_bridge.options import EvalOptions, Plan
from sim_bridge.simulators.libero import axis_angle, controller_action
from sim_bridge.simulators.libero_plus import instruction_of, split_name
from sim_bridge.suites import LIBERO_SUITES

ACTIONS = np.random.default_rng(0).uniform([-1] * 6 + [0], 1, (16, 7))
# LIBERO as its own examples use it: a new environment, which renders at every step.
PLAIN_LOOP = """
import json, os, random, sys
os.environ["MUJOCO_GL"] = "osmesa"
import numpy as np
from libero.libero.benchmark import get_benchmark_dict
from libero.libero.envs import OffScreenRenderEnv
from robosuite.utils.transform_utils import quat2axisangle

name, task, episode, seed, actions, out = json.loads(sys.argv[1])
suite = get_benchmark_dict()[name]()
random.seed(seed)
np.random.seed(seed)
world = OffScreenRenderEnv(bddl_file_name=suite.get_task_bddl_file_path(task), camera_heights=256, camera_widths=256)
world.seed(seed)
world.reset()
world.set_init_state(suite.get_task_init_states(task)[episode])
commands = [[0] * 6 + [-1]] * 10 + [[*action[:6], -1 if action[6] > 0.5 else 1] for action in actions]
seen = [world.step(command)[0] for command in commands][9::8]
np.savez(
    out,
    primary=[np.rot90(each["agentview_image"], 2) for each in seen],
    wrist=[np.rot90(each["robot0_eye_in_hand_image"], 2) for each in seen],
    state=[[*at["robot0_eef_pos"], *quat2axisangle(at["robot0_eef_quat"]), *at["robot0_gripper_qpos"]] for at in seen],
)
"""


class Recorder:
    """Plays fixed chunks, and keeps what it was shown."""

    via = "direct"

    def __init__(self):
        self.seen = []

    def details(self):
        return {}

    def answer(self, queries):
        self.seen += queries
        return [ACTIONS[query.step % 16 :][:8] for query in queries]


def play(folder, benchmark, tasks, **options):
    options = {"episodes": 1, "max_steps": 1, "workers": 1} | options
    plan = Plan.of(EvalOptions(benchmark=benchmark, tasks=tasks, out=str(folder), **options))
    return evaluate(plan, recorder := Recorder()), recorder.seen


def assert_a_reused_scene_equals_a_new_one(python, folder, suite, task):
    _, seen = play(folder, suite, task, episodes=2, max_steps=17)
    arguments = [suite, task, 1, 700_001 + 1000 * task, ACTIONS.tolist(), str(folder / "plain.npz")]
    subprocess.run([python, "-c", PLAIN_LOOP, json.dumps(arguments)], check=True, cwd=folder)
    plain, second = np.load(folder / "plain.npz"), seen[3:]
    assert [query.step for query in second] == [0, 8, 16]
    for camera in ("primary", "wrist"):
        np.testing.assert_array_equal([query.images[camera] for query in second], plain[camera])
    np.testing.assert_array_equal([list(query.channels.values())[:8] for query in second], plain["state"])


def test_a_reused_scene_gives_the_frames_and_states_of_a_plain_loop(libero_python, tmp_path):
    assert_a_reused_scene_equals_a_new_one(libero_python, tmp_path, "libero_10", 2)  # its stove changes colour


@pytest.mark.slow
@pytest.mark.parametrize("task", range(10))
def test_so_it_does_on_every_spatial_task(libero_python, tmp_path, task):
    assert_a_reused_scene_equals_a_new_one(libero_python, tmp_path, "libero_spatial", task)


def test_report_21_the_object_suites_floor_is_as_bright_as_in_the_datasets(libero_python, tmp_path):
    summary, (query,) = play(tmp_path, "libero_object", 0)
    assert query.images["primary"].mean() == pytest.approx(139, abs=3)  # later MuJoCo versions give 103
    assert summary["versions"]["mujoco"] == "3.3.2"


def test_pros_task_suite_gives_the_changed_instruction_unless_the_protocol_is_the_papers(libero_python, tmp_path):
    _, (query,) = play(tmp_path, "libero_spatial_task", 7)
    assert query.instruction == "pick the akita black bowl on the top of the cabinet and place it on the plate"

    def reads_task_file(name, protocol):
        return Plan.of(EvalOptions(benchmark=name, protocol=protocol, out="-")).benchmark.arguments["reads_task_file"]

    suites = ("libero_goal", "libero_goal_lan", "libero_goal_task")
    assert [reads_task_file(name, "paper") for name in suites] == [False, True, False]


def test_plus_adds_its_noise_and_reports_a_category_without_assets_as_missing(libero_python, tmp_path):
    summary, (query,) = play(tmp_path, "libero_spatial_plus", "0,1397")
    assert query.instruction == "pick up the black bowl between the plate and the ramekin and place it on the plate"
    assert [(each["category"], each["episodes"], each["missing"]) for each in summary["categories"]] == [
        ("background", 0, 1),
        ("noise", 1, 0),
    ]
    assert "assets.zip" in summary["missing"][0]["cause"]
    sharpness = [np.abs(np.diff(query.images[camera].astype(int), axis=0)).max() for camera in ("primary", "wrist")]
    assert sharpness[0] < sharpness[1] / 2


@pytest.mark.parametrize(
    ("ending", "category", "left_by_the_paper"),
    [
        ("_table_12", "background", ""),
        ("_tb_3", "background", ""),
        ("_light_40", "light", ""),
        ("_add_7", "layout", ""),
        ("_level2_sample1", "layout", " level2 sample1"),
        ("_moved_level2_sample1", "layout", " moved level2 sample1"),
        ("_view_0_0_100_0_0_initstate_221", "robot", ""),
        ("_view_13_15_100_0_0_initstate_0", "camera", ""),
        ("_view_0_0_100_0_0_initstate_0_noise_9", "noise", " view 0 0 100 0 0 initstate 0 noise 9"),
    ],
)
def test_a_plus_tasks_name_gives_its_category_and_a_clean_instruction(ending, category, left_by_the_paper):
    name = f"KITCHEN_SCENE10_put_it_on_the_table{ending}"
    assert (split_name(name)[1], instruction_of(name, False)) == (category, "put it on the table")
    assert instruction_of(name, True) == f"KITCHEN SCENE10 put it on the table{left_by_the_paper}"


def test_task_and_episode_counts_are_liberos(libero_python):
    script = (
        "import sys; from libero.libero.benchmark import get_benchmark_dict as suites\n"
        "print([(each.n_tasks, len(each.get_task_init_states(0))) for each in [suites()[n]() for n in sys.argv[1:]]])"
    )
    names = [*LIBERO_SUITES, "libero_10_swap"]
    ours = [Plan.of(EvalOptions(benchmark=name, out="-")).benchmark for name in names]
    out = subprocess.check_output([libero_python, "-c", script, *names], text=True)
    assert out.splitlines()[-1] == str([(each.task_count, each.episodes_per_task) for each in ours])


@pytest.mark.parametrize(
    ("name", "step"), [("libero_goal", "make libero"), ("libero_10_plus", "make libero"), ("calvin_abc_d", "CALVIN as")]
)
def test_a_missing_simulator_gets_its_install_step(tmp_path, name, step):
    plan = Plan.of(EvalOptions(benchmark=name, out=str(tmp_path)))
    with pytest.raises(AnchorAlignError, match=f"No module named .*{step}"):
        evaluate(replace(plan, benchmark=replace(plan.benchmark, environment=None)), Recorder())


def test_the_quaternions_sign_is_kept():
    np.testing.assert_allclose(axis_angle(np.array([np.sin(1.6), 0, 0, np.cos(1.6)])), [3.2, 0, 0])
    np.testing.assert_array_equal(axis_angle(np.array([0, 0, 0, 1.0000001])), [0, 0, 0])


def test_the_gripper_opens_above_one_half():
    assert [controller_action(np.full(7, value))[6] for value in (0, 0.49, 0.5, 0.51, 1.2)] == [1, 1, 0, -1, -1]
