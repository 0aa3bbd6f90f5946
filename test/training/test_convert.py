"""`anchor-align convert` as a whole: its files, its summary, and what goes wrong around it."""

import json
import os
import signal
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from anchor_align_ros.errors import InputError
from anchor_align_ros.model.statistics import Statistics
from training.conversion import jobs, output, run
from training.conversion.instructions import InstructionTable
from training.files import OutputError
from training.readers.opening import open_dataset

from demo_bags import Converted, assert_same_motion, demo, other_demo, write_folder, write_mcap
from ros_probe import PATIENCE_S


@pytest.fixture
def bags(tmp_path):
    for number in range(4):
        write_folder(tmp_path / "my bags" / f"demo_{number}", other_demo(number))
    return tmp_path / "my bags"


def files_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_writes_a_described_dataset_without_ros_torch_or_tensorflow(anchor_align, bags, tmp_path):
    options = "--profile", "xarm7", "--instruction", "fetch it", "--out", tmp_path / "data", "--val-share", 0.25
    command = anchor_align("convert", bags, *options, PYTHONPROFILEIMPORTTIME="1")
    assert "Wrote 4 episodes (3 train, 1 val)" in command.succeed()
    imported = {line.rpartition("|")[2].strip() for line in command.err.splitlines()}
    assert "rosbags" in imported
    assert not imported & {"torch", "rclpy", "tensorflow", "mujoco", "PIL"}
    assert os.listdir(tmp_path / "data") == ["xarm7"]

    dataset = open_dataset(folder := tmp_path / "data/xarm7/1.0.0")
    assert sorted(episode.source for episode in dataset) == [f"my bags/demo_{number}" for number in range(4)]
    assert (dataset[0].images["wrist"][0].shape, dataset.profile.image_size_px) == ((256, 256, 3), 256)
    assert json.loads((folder / "anchor_align.json").read_text())["format_version"] == 1
    assert not any(str(tmp_path).encode() in content for content in files_of(folder).values())
    stored = json.loads((folder / "dataset_statistics.json").read_text())["xarm7"]
    statistics, actions = Statistics.model_validate(stored), np.concatenate([episode.actions for episode in dataset])
    np.testing.assert_allclose(statistics.action.q99, np.percentile(actions, 99, axis=0), atol=1e-7)
    assert (statistics.action.mask, stored["num_transitions"]) == ((True,) * 6 + (False,), 120)

    registry = {name: {} for name in ("OXE_DATASET_CONFIGS", "OXE_STANDARDIZATION_TRANSFORMS", "OXE_NAMED_MIXTURES")}
    encodings = {"StateEncoding": type("", (), {"POS_EULER": 1}), "ActionEncoding": type("", (), {"EEF_POS": 1})}
    exec(command.out.split("\n\n")[1], registry | encodings)
    entry = registry["OXE_DATASET_CONFIGS"]["xarm7"]
    keys = {*entry["image_obs_keys"].values(), *entry["state_obs_keys"]} - {None}
    assert {f"steps/observation/{key}" for key in keys} == {key for key in dataset.features if "observation" in key}


def test_the_output_does_not_depend_on_the_workers(bags):
    folders = [
        Converted(bags, out=bags.parent / str(count), workers=count, val_share=0.3).summary.folder
        for count in (1, 3, 9)
    ]
    assert files_of(folders[0]) == files_of(folders[1]) == files_of(folders[2])


def test_a_bad_bag_never_costs_the_others(anchor_align, bags, tmp_path):
    (bags / "empty.mcap").touch()
    (bags / "noise\x1b[2J.db3").write_bytes(os.urandom(5000))
    (bags / "gone.bag").symlink_to("nowhere")
    (bags / "demo_1" / "demo_1.mcap").unlink()
    write_mcap(bags / "no messages.mcap", [])
    command = anchor_align("convert", bags, "--profile", "xarm7", "--out", tmp_path)
    assert command.finish() == 1
    assert len(open_dataset(tmp_path / "xarm7")) == 3
    assert sorted(command.err.splitlines()) == [
        "failed: my bags/demo_1: It has a bag's metadata.yaml, but none of its files.",
        "failed: my bags/empty.mcap: empty.mcap is empty or not an MCAP file.",
        "failed: my bags/gone.bag: gone.bag cannot be read: No such file or directory.",
        "failed: my bags/no messages.mcap: It has no message on the topics of the profile 'xarm7'. Its topics: none.",
        r"failed: my bags/noise\x1b[2J.db3: noise\x1b[2J.db3 is empty or not an SQLite file.",
    ]


def test_a_worker_that_dies_costs_only_its_bag(bags, monkeypatch):
    def run_job(job, threads):
        return os.kill(os.getpid(), signal.SIGKILL) if job.name.endswith("2") else jobs.run_job(job, threads)

    monkeypatch.setattr(run, "run_job", run_job)
    converted = Converted(bags)
    assert len(converted.episodes) == 3
    assert "killed by signal 9" in converted.summary.sources["my bags/demo_2"].failures[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "Give --profile"),
        (["--profile", "libero"], "cannot make actions from a bag"),
        (["--profile", "xarm7", "--name", "My-Demo"], "TFDS finds only names"),
        (["--profile", "xarm7", "--instruction", " "], "instruction is empty"),
        (["--profile", "xarm7", "--on-gap", "fill"], "'split' or 'reject'"),
        (["--profile", "xarm7", "--degrees"], "are for datasets"),
        (["--profile", "xarm7", "--instruction", __file__], "goes to --instructions"),
        (["--profile", "xarm7", "--instructions", "lift it"], "goes to --instruction"),
        (["--profile", "xarm7", "/no/such"], "/no/such does not exist"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(anchor_align, bags, tmp_path, options, words):
    assert words in anchor_align("convert", bags, "--out", tmp_path / "data", *options).only_error()
    assert not (tmp_path / "data").exists()


def test_a_dataset_is_replaced_only_when_asked_and_only_by_a_whole_one(bags, monkeypatch):
    out = bags / "data"  # among the bags, where a second run must not take it for a source
    before = files_of(folder := Converted(bags / "demo_0", out=out).summary.folder)
    assert "add --overwrite" in Converted(bags, out=out).error
    assert "nothing was written" in Converted(bags, out=out, overwrite=True, profile="yam_bimanual", name="xarm7").error
    with monkeypatch.context() as patch:
        rename = Path.rename
        patch.setattr(
            output.Path, "rename", lambda old, new: rename(old if old.name != "staging" else old / "lost", new)
        )
        with pytest.raises(OutputError):
            Converted(bags, out=out, overwrite=True)
    assert files_of(folder) == before
    assert len(Converted(bags, out=out, overwrite=True).episodes) == 4
    (folder / "dataset_info.json").unlink()
    assert "is never replaced" in Converted(bags, out=out, overwrite=True).error


def limited(start, size, *arguments):
    """Files that may not grow past a size stand in for a full disk."""
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    return start(sys.executable, "-c", f"{limit}; from anchor_align_ros.cli import main; main()", *arguments)


@pytest.mark.parametrize(("size", "resumes"), [(20_000, False), (120_000, True)])
def test_a_full_disk_leaves_no_dataset_and_a_rerun_finishes(start, anchor_align, bags, tmp_path, size, resumes):
    arguments = "convert", bags, "--profile", "xarm7", "--out", tmp_path / "data", "--image-size", 64
    assert "failed: File too large" in limited(start, size, *arguments).only_error()
    assert not list(tmp_path.rglob("dataset_info.json"))
    assert ("had finished 4 parts" in anchor_align(*arguments).succeed()) == resumes
    assert len(open_dataset(tmp_path / "data")) == 4


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_leaves_nothing_whole_and_resumes(start, bags, tmp_path, number):
    os.mkfifo(stuck := bags / "stuck.mcap")  # its worker waits for ever, and so the run cannot end first
    arguments = "convert", bags, "--profile", "xarm7", "--out", tmp_path / "out", "--image-size", 64, "--val-share", 0
    command, deadline_s = (
        start(Path(sys.executable).with_name("anchor-align"), *arguments),
        time.monotonic() + PATIENCE_S,
    )
    while len(list(tmp_path.glob("out/.xarm7.unfinished/*.json"))) < 4:
        assert time.monotonic() < deadline_s
        time.sleep(0.02)
    assert "Another conversion is writing" in Converted(bags).error
    command.process.send_signal(number)
    assert command.finish() in (-9, 130)
    assert "Traceback" not in command.err
    assert os.listdir(tmp_path / "out") == [".xarm7.unfinished"]

    stuck.unlink()
    write_mcap(bags / "demo_3" / "demo_3.mcap", other_demo(7))  # a bag that has changed is converted again
    resumed = Converted(bags)
    assert resumed.summary.resumed == 3
    assert files_of(tmp_path / "out") == files_of(Converted(bags, out=tmp_path / "fresh").summary.folder.parents[1])


def test_a_copy_of_a_demonstration_never_crosses_the_split(bags):
    for number in range(4):
        write_mcap(bags / f"copy of {number}.mcap", other_demo(number))
    converted, splits = Converted(bags, val_share=0.5), defaultdict(set)
    for episode in converted.episodes:
        splits[episode.actions.tobytes()].add(episode.split)
    assert sorted(map(tuple, splits.values())) == [("train",), ("train",), ("val",), ("val",)]
    assert "It repeats my bags/copy of 0.mcap" in converted.warnings


@pytest.mark.parametrize(
    ("limit", "words"), [("MAX_STEPS", "30 steps, and the limit is 20"), ("MAX_EPISODE_BYTES", "--image-size")]
)
def test_an_episode_past_a_limit_is_refused(convert, monkeypatch, limit, words):
    monkeypatch.setattr(jobs, limit, 20)
    assert words in convert(demo()).failures


def test_a_table_names_bags_or_their_folder_and_a_stray_row_is_noticed(bags, tmp_path, clean):
    (table := tmp_path / "tasks.csv").write_text(
        "bag,instruction\nmy bags,tidy\ndemo_0,lift\nmy bags\\demo_1\\,drop\ndemo_9,wave\n"
    )
    converted = Converted(bags, instructions=table)
    assert [episode.instruction for episode in converted.episodes] == ["lift", "drop", "tidy", "tidy"]
    assert "names demo_9, which is none of the bags" in converted.warnings
    assert "name of" not in converted.warnings
    assert_same_motion(converted.episodes[0], clean)
    write_folder(bags / "tuesday" / "demo_0", other_demo(5))
    assert "demo_0, which is the name of 2 bags" in Converted(bags, instructions=table, name="more").warnings


@pytest.mark.parametrize(
    "text",
    [
        'bag,instruction,episode\na.mcap,"lift, then pour café",\na,stir,2\n',
        "\ufeffBag;Instruction;Episode\r\n\r\nA.MCAP;lift, then pour café;\r\n;;\r\n a ; stir ; 2 \r\n",
        "sep=;\nMonday's tasks\nepisode;instruction;bag;notes;;\n;lift,  then pour café;./a;x;;\n2.0;stir\0;a;;;",
        'bag\tinstruction\tepisode\ra\t"lift, then\npour café"\ra\tstir\t2',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "table").write_bytes(text.encode())
    assert InstructionTable(tmp_path / "table").instructions_for(tmp_path / "a.mcap") == {
        None: "lift, then pour café",
        2: "stir",
    }


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"a,lift\n", "must name the columns bag and instruction"),
        (b"", "must name the columns"),
        (b"bag,instruction\na,lift, then pour\n", "Line 2 .* Put quotes"),
        (b"bag,instruction\na,lift\na.mcap,drop\n", "Line 3 .* another instruction than line 2"),
        (b"bag,instruction\na,\n", "Line 2 .* is empty"),
        (b'bag,instruction\na,"lift\nb,drop\n', "not a CSV table"),
        ("bag,instruction\na,café\n".encode("cp1252"), "Save it as 'CSV UTF-8'"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, content, words):
    (tmp_path / "table").write_bytes(content)
    with pytest.raises(InputError, match=words):
        InstructionTable(tmp_path / "table")


def test_bench_convert_times_both_converters(anchor_align):
    [figures] = json.loads(anchor_align("bench", "convert", "--bags", 1, "--seconds", 2, "--json").succeed())["runs"]
    assert (figures["bags"], figures["steps"]) == (1, 19)
    assert figures["speedup"] == pytest.approx(
        figures["convert"]["times_real_time"] / figures["plain"]["times_real_time"]
    )


def test_workers_start_in_a_process_that_has_used_opencvs_threads(start, bags):
    script = (
        "import cv2, numpy; cv2.setNumThreads(4); cv2.resize(numpy.zeros((2000, 2000, 3), 'uint8'), (999, 999)); "
        "from anchor_align_ros.cli import main; main()"
    )
    command = start(sys.executable, "-c", script, "convert", bags, "--profile", "xarm7", "--out", bags.parent / "out")
    assert command.process.wait(PATIENCE_S) == 0
