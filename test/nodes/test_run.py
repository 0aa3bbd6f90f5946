"""`anchor-align run` and the benchmarks on the twin, through real nodes in wall time."""

import json
import select
import termios

import pyte
import pytest

from anchor_align_ros.robot.profile_files import load_robot_profile

from arm_rig import PATIENT_LIMITS, write_profile
from ros_probe import PATIENCE_S
from small_checkpoint import write_checkpoint
from terminal import Terminal


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("name", ["xarm7", "yam_bimanual"])
def test_the_expert_solves_a_trial_through_the_whole_graph(anchor_align, tmp_path, name):
    profile, out = write_profile(tmp_path, name, limits=PATIENT_LIMITS), tmp_path / "my trials"
    command = anchor_align("run", "--profile", profile, "--checkpoint", "expert", "--sim", "--trials", 1, "--out", out)
    assert "1 of 1 trials solved" in command.succeed()
    [trial] = lines_of(out / "episodes.jsonl")
    assert (trial["success"], trial["fault"], trial["seed"], len(trial["trajectory_sha256"])) == (True, None, 7, 64)
    header, *log = lines_of(out / "motion.jsonl")
    assert (header["format_version"], header["profile"]["name"]) == (1, "my robot")
    modes = [line["mode"] for line in log if "mode" in line]
    assert modes[:4] == ["connecting", "disabled", "starting", "running"]
    assert ("parking" in modes, modes[-1]) == (name == "yam_bimanual", "closed")
    assert sum({"raw", "limited", "measured"} <= line.keys() for line in log) >= 10 * trial["steps"] - 5 > 300


def test_an_operator_runs_a_checkpoint_by_keys(tmp_path):
    checkpoint = write_checkpoint(tmp_path / "checkpoint", state_size=7)
    stored = {"format_version": 1, "profile": load_robot_profile("xarm7").model_dump(mode="json")}
    (checkpoint / "anchor_align.json").write_text(json.dumps(stored))
    bounds = {"q01": [-1e-3] * 6 + [0.9], "q99": [1e-3] * 6 + [1]}
    (checkpoint / "dataset_statistics.json").write_text(json.dumps({"mugs": {"action": bounds, "proprio": bounds}}))
    profile = write_profile(tmp_path, limits=PATIENT_LIMITS)
    (tmp_path / "episodes.jsonl").write_text('{"episode": 0}')
    terminal = Terminal("run", "--profile", profile, "--checkpoint", checkpoint, "--sim", "--out", tmp_path)
    try:
        terminal.expect("observing")
        terminal.expect("DISABLED")
        terminal.expect("no new trial", after="y")
        terminal.expect("Stopped.", after="pasted text never enables")
        terminal.expect("Type the instruction", after="i")
        terminal.expect(r"now: lift the \[bold\]mug é", after="lift the [bold]mugs\x7f é\n")
        terminal.expect(r" ([3-9]|\d\d+) chunks played", after="e")
        terminal.expect("DISABLED", after="\x1a")  # Ctrl-Z
        terminal.expect("Recorded a failure", after="n")
        terminal.expect("A new scene", after="r")
        terminal.expect("last request was: home", after="h")
        terminal.expect("closed", after="q")
        assert terminal.process.wait(PATIENCE_S) == 0
    finally:
        terminal.process.kill()
    assert termios.tcgetattr(terminal.theirs)[3] & termios.ECHO
    assert "homing" in [line.get("mode") for line in lines_of(tmp_path / "motion.jsonl")]
    _, trial = lines_of(tmp_path / "episodes.jsonl")
    assert (trial["episode"], trial["instruction"], trial["success"]) == (1, "lift the [bold]mug é", False)
    assert (trial["sim"], trial["dry_run"], trial["seed"]) == (True, False, 7)


@pytest.mark.parametrize(
    ("checkpoint", "keys", "words", "status"),
    [("/no/such", "", "is not a folder", 2), ("expert", "q", "The arm is closed", 0)],
)
def test_the_nodes_output_is_not_drawn_over(tmp_path, checkpoint, keys, words, status):
    terminal = Terminal("run", "--profile", "yam_bimanual", "--checkpoint", checkpoint, "--sim", "--out", tmp_path)
    try:
        terminal.expect("DISABLED" if keys else "")
        terminal.expect(words, after=keys)
        screen = pyte.Screen(300, 200)
        while terminal.process.poll() is None or select.select([terminal.ours], [], [], 0)[0]:
            terminal.read()
    finally:
        terminal.process.kill()
    pyte.Stream(screen).feed(terminal.everything)
    assert words in "".join(screen.display)
    assert (sum(line.startswith("judged") for line in screen.display) <= 1, terminal.process.returncode) == (
        True,
        status,
    )


def test_a_checkpoint_for_another_robot_ends_the_graph_with_its_cause(anchor_align, checkpoint, tmp_path):
    command = anchor_align("run", "--profile", "xarm7", "--checkpoint", checkpoint, "--sim", "--out", tmp_path)
    assert command.finish() == 2
    assert "error: The checkpoint was trained with rate_hz" in command.err
    assert "Traceback" not in command.err


def test_bench_faults_reports_each_fault_and_how_it_ended(anchor_align):
    command = anchor_align(
        "bench", "faults", "--json", "--only", "frozen_camera,collision_error,nan_chunk,killed_policy"
    )
    command.finish()  # its exit status also judges times, which a test must not
    faults = {fault["name"]: fault for fault in json.loads(command.out)["faults"]}
    assert len(faults) == 4
    for fault in faults.values():
        assert (fault["limit_violations"], fault["outcome"]) == (0, "latched")
        assert fault["commands_checked"] > 50
        assert fault["stop_ms"] is not None


def test_bench_latency_times_chunks_from_node_to_node(anchor_align, tmp_path):
    profile = write_profile(tmp_path, limits=PATIENT_LIMITS)
    figures = json.loads(anchor_align("bench", "latency", "--json", "--minutes", 0.05, "--profile", profile).succeed())
    times = figures["times_ms"]
    assert 0 < times["stack, from the last image's arrival"]["p50"] < times["stack, from its publication"]["p50"]
    assert set(figures["memory_mb"]) == {"arm", "policy", "twin"}


def test_a_robot_without_torch_runs_a_served_policy_and_stops_when_the_server_is_lost(anchor_align, tmp_path):
    server = anchor_align("serve", "--checkpoint", "demo", "--port", 0, OMP_NUM_THREADS="1")
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    profile, url = write_profile(tmp_path, limits=PATIENT_LIMITS), server.process.stdout.readline().split()[-1]
    options = "--checkpoint", url, "--instruction", "put the red block on the plate", "--sim", "--out", tmp_path
    terminal = Terminal("run", "--profile", profile, *options, PYTHONPATH=str(tmp_path))
    try:
        terminal.expect("observing")
        terminal.expect("DISABLED")
        terminal.expect(r" ([3-9]|\d\d+) chunks played", after="e")
        terminal.expect(r"says \w+, commands \w+; \d+% of \d+ agree")
        server.process.kill()
        terminal.expect("FAULT")
        terminal.expect("closed", after="q")
        terminal.process.wait(PATIENCE_S)
    finally:
        terminal.process.kill()
    log = lines_of(tmp_path / "motion.jsonl")
    stop = next(index for index, line in enumerate(log) if line.get("mode") == "fault")
    assert f"The server at {url} does not answer" in json.dumps(log[stop])
    assert not [line for line in log[stop:] if "limited" in line]
