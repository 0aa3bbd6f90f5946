"""`anchor-align eval` from end to end: real LIBERO, real rclpy processes."""

import json
import os
import signal
import sys
from pathlib import Path

import av
import pytest

from anchor_align_ros.nodes.dds import simulation_environment

from small_checkpoint import statistics

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def evaluate(anchor_align, libero_python, tmp_path):
    def evaluate(checkpoint, environment=None, **options):
        options = {
            "benchmark": "libero_spatial",
            "tasks": 0,
            "episodes": 1,
            "workers": 1,
            "out": tmp_path / "out",
        } | options
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        return anchor_align("eval", "--checkpoint", checkpoint, *flags, **environment or {})

    return evaluate


def episodes(folder):
    lines = (folder / "episodes.jsonl").read_text().splitlines()
    return sorted(map(json.loads, lines), key=lambda each: (each["task"], each["episode"]))


def node_process(command, module):
    [process] = [process for process in command.family() if module in process.cmdline()]
    return process


def wait_until_mid_episode(command):
    assert ": step " in command.process.stdout.readline()


def test_the_scripted_expert_solves_libero_object_through_the_topics(evaluate, tmp_path):
    out = evaluate("expert", benchmark="libero_object", episodes=3).succeed()
    solved = sum(episode["success"] for episode in episodes(tmp_path / "out"))
    assert solved == 3
    assert f"{solved} of 3 episodes solved" in out


def test_ros_direct_workers_and_a_kill_all_give_the_same_trajectories(evaluate, checkpoint, tmp_path):
    options = {"tasks": "0,3", "episodes": 2, "max_steps": 20, "precision": "float32"}
    killed = evaluate(checkpoint, via="direct", out=tmp_path / "by direct: 1", **options)
    assert any("not solved" in line for line in killed.process.stdout)
    killed.process.kill()
    killed.finish()
    for via, workers in (("ros", 2), ("direct", 1)):
        command = evaluate(checkpoint, via=via, workers=workers, out=tmp_path / f"by {via}: 1", **options)
        assert ("done already" in command.succeed()) == (via == "direct")
        assert command.err == ""
    through_ros, direct = (episodes(tmp_path / f"by {via}: 1") for via in ("ros", "direct"))
    assert through_ros == direct
    assert len({episode["instruction"] for episode in direct}) == 2
    assert len({episode["trajectory_sha256"] for episode in direct}) == 4
    summaries = [json.loads((tmp_path / f"by {via}: 1" / "summary.json").read_text()) for via in ("ros", "direct")]
    assert summaries[0] == summaries[1] | {"via": "ros"}
    assert summaries[0]["versions"]["mujoco"] == "3.3.2"


@pytest.mark.slow
def test_the_full_size_checkpoint_plays_through_ros(evaluate, full_checkpoint, tmp_path):
    evaluate(full_checkpoint, max_steps=16).succeed()
    [episode] = episodes(tmp_path / "out")
    assert (episode["steps"], episode["seed"], episode["environment_seed"]) == (16, 7, 700_000)
    with av.open(tmp_path / "out" / episode["video"]) as video:
        assert [(frame.width, frame.height) for frame in video.decode()] == [(512, 256)] * 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"benchmark": "libero_spacial"}, "Did you mean 'libero_spatial'?"),
        ({"tasks": "0,10"}, "numbers from 0 to 9"),
        ({"tasks": "-1"}, "numbers from 0 to 9"),
        ({"seed": "7,x"}, "no seeds '7,x'"),
        ({"simulator_python": "/nowhere"}, "/nowhere does not start"),
        ({"episodes": 51}, "50 initial states"),
        ({"episodes": 0}, "episodes: Input should be greater than 0"),
        ({"precision": "int4"}, "'bfloat16' or 'int8'"),
        ({"out": __file__}, "is a file"),
        ({"environment": {"MUJOCO_GL": "vulkan"}}, "leave MUJOCO_GL unset"),
    ],
)
def test_bad_options_give_one_error(evaluate, options, cause):
    assert cause in evaluate("expert", **options).only_error()


@pytest.mark.parametrize("via", ["ros", "direct"])
def test_bad_checkpoints_give_one_error(evaluate, checkpoint, via):
    os.truncate(checkpoint / "model.safetensors", 1000)
    assert "model.safetensors is cut off" in evaluate(checkpoint, via=via).only_error()
    (checkpoint / "dataset_statistics.json").write_text(json.dumps(dict.fromkeys("ab", statistics())))
    assert "(--statistics-key) to one of: a, b" in evaluate(checkpoint, via=via).only_error()


@pytest.mark.parametrize(
    ("module", "stop", "cause"),
    [
        ("anchor_align_ros.nodes.policy_node", signal.SIGKILL, "The policy node was killed by signal 9"),
        ("sim_bridge.bridge_node", signal.SIGKILL, "The bridge node was killed by signal 9"),
        ("anchor_align_ros.nodes.policy_node", signal.SIGSTOP, "did not send a chunk within 8 s"),
    ],
)
def test_a_node_that_dies_or_freezes_mid_episode_ends_the_run(evaluate, tmp_path, module, stop, cause):
    command = evaluate("expert", benchmark="xarm7_tabletop", policy_timeout_s=8)
    wait_until_mid_episode(command)
    node_process(command, module).send_signal(stop)
    assert cause in command.only_error()
    assert episodes(tmp_path / "out") == []


@pytest.mark.parametrize(("kill", "stop", "status"), [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -9)])
def test_stopping_the_command_leaves_no_process(evaluate, kill, stop, status):
    command = evaluate("expert", benchmark="xarm7_tabletop")
    wait_until_mid_episode(command)
    assert len(command.family()) == 4
    kill(command.process.pid, stop)
    assert (command.finish(), command.err) == (status, "")


def test_the_graph_that_the_launch_file_is_told_to_run(start, libero_python, tmp_path):
    describe = (sys.executable, "-m", "anchor_align_ros.nodes.describe", "sim_eval")
    arguments = json.loads(start(*describe).succeed())
    assert all(argument["description"] for argument in arguments.values())
    values = {name: argument["default_value"] for name, argument in arguments.items()}
    assert {name for name, default in values.items() if default is None} == {"checkpoint", "benchmark", "out"}
    values |= {"checkpoint": "expert", "benchmark": "libero_object", "out": str(tmp_path), "tasks": "0"}
    assert "episodes:" in json.loads(start(*describe, json.dumps(values | {"episodes": "a"})).succeed())["error"]

    holder = start(*describe, json.dumps(values | {"episodes": "1", "max_steps": "8"}))
    graph = json.loads(holder.process.stdout.readline())
    assert [node["on_exit"] for node in graph["nodes"]] == ["fail", "finish"]
    policy, bridge = (start(*node["command"], **graph["environment"]) for node in graph["nodes"])
    bridge.succeed()
    policy.process.send_signal(signal.SIGINT)
    policy.succeed()
    holder.succeed()
    assert [episode["steps"] for episode in episodes(tmp_path)] == [8]


@pytest.mark.parametrize("executable", ["policy_node", "bridge_node"])
def test_the_executables_for_ros2_run_start_their_nodes(start, executable):
    with simulation_environment(os.environ) as isolation:
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        error = start(REPOSITORY / "scripts" / executable, PATH=path, **isolation).only_error()
    assert f"Parameters of {executable.removesuffix('_node')}" in error
