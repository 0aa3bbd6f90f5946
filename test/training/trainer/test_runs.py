"""A run that is stopped, resumed, spread over processes, or goes wrong."""

import json
import math
import os
import resource
import shutil
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from anchor_align_ros.errors import InputError
from anchor_align_ros.model.loading import checkpoint_folder
from anchor_align_ros.model.run_folders import saved_steps
from training.files import OutputError
from training.trainer.run import Diverged, train
from training.trainer.samples import Samples

from training_rig import (
    as_options,
    lora_recipe,
    lora_settings,
    metrics,
    scratch_recipe,
    scratch_settings,
    trained_weights,
    write_data,
)


def assert_same_weights(first, second, atol=0):
    torch.testing.assert_close(trained_weights(first), trained_weights(second), atol=atol, rtol=0)


def run_of(checkpoint):
    return checkpoint.parents[1]


def test_resuming_is_exact_and_needs_neither_the_base_nor_the_datas_old_place(tuned, base, data, tmp_path):
    own_base = shutil.copytree(base, tmp_path / "base")
    train(lora_recipe(own_base, data, steps=2, log_every=1), tmp_path / "run")
    shutil.rmtree(own_base)
    moved = shutil.copytree(data, tmp_path / "moved")
    assert_same_weights(train(lora_recipe(own_base, moved, steps=4, log_every=1, workers=1), tmp_path / "run"), tuned)
    assert metrics(tmp_path / "run", "train/loss") == metrics(run_of(tuned), "train/loss")


def test_a_run_that_is_stopped_and_then_killed_ends_as_one_that_was_not(anchor_align, data, tmp_path):
    settings = scratch_settings(data, steps=150, log_every=1, save_every=20, workers=1)

    def started(out, until=""):
        command = anchor_align("train", "demo", "--out", out, *as_options(settings), OMP_NUM_THREADS="1")
        while until and until not in command.process.stdout.readline():
            assert command.process.poll() is None, command.process.stderr.read()
        return command

    stopped = started(run := tmp_path / "run", until="[3/150]")
    os.killpg(stopped.process.pid, signal.SIGTERM)  # as a scheduler does: the workers get it too
    assert (stopped.finish(), stopped.err) == (130, "")
    last_step = max(metrics(run, "train/loss"))
    assert saved_steps(run)[-1].name == f"step_{last_step:08}"

    killed = started(run, until=f"[{last_step + 25}/150]")
    killed.process.kill()
    killed.process.wait()
    assert "Resuming after step" in started(run).succeed()
    started(whole := tmp_path / "whole").succeed()
    assert_same_weights(saved_steps(run)[-1], saved_steps(whole)[-1])
    assert metrics(run, "train/loss") == metrics(whole, "train/loss")
    assert (run / "metrics.jsonl").read_text().count("train/loss") == 150


def assert_same_course(run, tuned):
    """Adam turns rounding in a gradient near zero into a whole step, so one weight in a hundred may differ."""
    for key in ("train/loss", "train/anchor", "train/align", "train/gradient_norm"):
        assert metrics(run, key) == pytest.approx(metrics(run_of(tuned), key), rel=1e-3)
    ours, theirs = (trained_weights(folder) for folder in (saved_steps(run)[-1], tuned))
    assert torch.cat([(ours[name] - theirs[name]).flatten() for name in theirs]).abs().quantile(0.99) < 1e-5


def test_two_processes_match_one(start, tuned, base, data, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = lora_settings(base, data, steps=4, log_every=1, micro_batch_size=1)
    launcher = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node=2", f"--master-port={port}"]
    command = [*launcher, "-m", "anchor_align_ros.cli", "train", "xarm7", "--out", tmp_path / "run"]
    out = start(*command, *as_options(settings), GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1").succeed()
    assert out.count("on 2 x cpu") == 1
    assert_same_course(tmp_path / "run", tuned)


def test_accumulation_and_recomputation_do_not_change_the_result(tuned, base, data, tmp_path):
    recipe = lora_recipe(base, data, steps=4, log_every=1, micro_batch_size=3, gradient_checkpointing=False)
    assert_same_course(run_of(train(recipe, tmp_path / "run")), tuned)


def test_a_run_logs_drift_and_agreement_and_plots_its_predictions(tuned):
    events = EventAccumulator(str(run_of(tuned) / "logs")).Reload()
    logged = {event.step: event.value for event in events.Scalars("train/loss")}
    assert logged == pytest.approx(metrics(run_of(tuned), "train/loss"))
    assert events.Scalars("validation/drift")[-1].value > 0
    assert {"validation/agreement", "validation/word_accuracy"} <= set(events.Tags()["scalars"])
    assert events.Images("validation/actions")[-1].step == 4
    assert (run_of(tuned) / "validation/step_00000004.png").read_bytes().startswith(b"\x89PNG")


def test_report_23_a_checkpoint_records_its_batch_size_and_steps(tuned):
    record = json.loads((tuned / "checkpoint.json").read_text())["training"]
    assert (record["effective_batch_size"], record["step"], record["recipe"]["lora_rank"]) == (4, 4, 4)
    assert record["teacher"] == {"weights": "base", "is_separate_copy": False}


def test_checkpoints_share_the_base_and_only_the_newest_keep_the_optimiser(tuned):
    folders = saved_steps(run_of(tuned))
    assert len({(folder / "model.safetensors").stat().st_ino for folder in folders}) == 1
    assert [(folder / "optimiser.safetensors").exists() for folder in folders] == [False, False, True, True]
    assert checkpoint_folder(run_of(tuned)) == tuned


def test_a_nan_batch_stops_the_run_and_keeps_the_state_before_it(data, tmp_path, monkeypatch):
    good = train(scratch_recipe(data, steps=2, schedule="constant"), tmp_path / "good")
    real, factors = Samples.batch, iter([1, 1, math.nan])

    def poisoned(*arguments):
        batch = real(*arguments)
        return batch._replace(state=batch.state * next(factors))

    monkeypatch.setattr(Samples, "batch", poisoned)
    with pytest.raises(Diverged, match=r"at step 3.*step_00000002"):
        train(scratch_recipe(data, schedule="constant"), tmp_path / "run")
    assert_same_weights(checkpoint_folder(tmp_path / "run"), good)


def test_weights_that_have_diverged_are_never_saved(data, tmp_path):
    with pytest.raises(Diverged, match="No good state"):
        train(scratch_recipe(data, learning_rate=1e30, save_every=1), tmp_path / "run")
    assert not saved_steps(tmp_path / "run")


def test_a_full_disk_leaves_no_half_checkpoint(data, tmp_path):
    first = train(scratch_recipe(data, steps=1), run := tmp_path / "run")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OutputError, match="step_00000002 failed"):
            train(scratch_recipe(data, steps=2), run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list((run / "checkpoints").iterdir()) == [first]


def test_only_the_same_recipe_and_data_resume_a_run(data, tmp_path, capsys):
    last = train(scratch_recipe(data, steps=1), run := tmp_path / "run")
    with pytest.raises(InputError, match="batch_size = 4, and this one has 2"):
        train(scratch_recipe(data, batch_size=2), run)
    with pytest.raises(InputError, match="other data"):
        train(scratch_recipe(write_data(tmp_path / "other", seed=1)), run)
    assert train(scratch_recipe(data, steps=1), run) == last
    assert "1 steps already" in capsys.readouterr().out
    with pytest.raises(InputError, match="not a training run"):
        train(scratch_recipe(data), tmp_path)


def test_a_second_run_in_one_folder_is_refused(start, data, tmp_path):
    hold = "import sys, pathlib; from training.trainer.run_folder import claimed\n"
    hold += "with claimed(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    start(sys.executable, "-c", hold, tmp_path).process.stdout.readline()
    with pytest.raises(InputError, match="Another run is training"):
        train(scratch_recipe(data), tmp_path)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpus_graphs_make_the_steps_of_a_cpu_across_a_resume(base, data, tmp_path):
    settings = {"batch_size": 5, "micro_batch_size": 3, "head_noise": False, "log_every": 1, "validate_every": 1}
    settings |= {"learning_rate": 1e-3, "workers": 1}
    train(lora_recipe(base, data, steps=4, **settings), tmp_path / "cpu")
    for steps in (2, 4):
        train(lora_recipe(base, data, steps=steps, device="cuda", **settings), tmp_path / "gpu")
    for key in ("train/loss", "train/anchor", "train/gradient_norm", "validation/action"):
        assert metrics(tmp_path / "gpu", key) == pytest.approx(metrics(tmp_path / "cpu", key), rel=0.01, abs=1e-7)


def test_data_that_fails_late_keeps_the_steps_so_far_and_leaves_no_worker(start, data, tmp_path):
    script = """
from anchor_align_ros.cli import main
from training.trainer.feed import Feed
sound = Feed.__getitem__
def failing(self, step):
    if step == 2:
        raise MemoryError("gone")
    return sound(self, step)
Feed.__getitem__ = failing
main()"""
    options = as_options(scratch_settings(data, workers=1))
    command = start(sys.executable, "-c", script, "train", "demo", "--out", tmp_path, *options)
    assert (command.finish() != 0, "gone" in command.err) == (True, True)
    assert [folder.name for folder in saved_steps(tmp_path)] == ["step_00000002"]


def test_a_closed_pipe_does_not_keep_a_run_from_saving(data, tmp_path, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with monkeypatch.context() as patched, suppress(BrokenPipeError), open(writer, "w") as broken:
        patched.setattr(sys, "stdout", broken)
        train(scratch_recipe(data), tmp_path)
    assert len(saved_steps(tmp_path)) == 1
