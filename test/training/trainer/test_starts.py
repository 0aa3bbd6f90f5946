"""What a run starts from, who teaches it, and how its checkpoints leave."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from anchor_align_ros import Policy
from anchor_align_ros.errors import CheckpointError, InputError
from anchor_align_ros.model import base_vlm
from anchor_align_ros.model.loading import load_checkpoint
from anchor_align_ros.model.run_folders import DEMO_FOLDER
from anchor_align_ros.robot.profile_files import load_profile
from training.inspection.run import inspect_path
from training.trainer.export import export_checkpoint
from training.trainer.run import train

from small_checkpoint import images
from training_rig import (
    INSTRUCTIONS,
    SIZE_PX,
    lora_recipe,
    metrics,
    prismatic_parts,
    trained_weights,
    write_base,
    write_data,
)


def actions_of(checkpoint):
    return Policy.load(checkpoint, "cpu", "float32").predict(images(), np.linspace(-1, 1, 7), INSTRUCTIONS[0])


def exported(checkpoint, out, for_authors=False):
    export_checkpoint(str(checkpoint), out, for_authors, halve=False, statistics_key=None)
    return out


def first_step(start, data, out, **changes):
    """Its anchor loss, and its record of the teacher."""
    train(lora_recipe(start, data, steps=1, **changes), out)
    return metrics(out, "train/anchor")[1], json.loads((out / "run.json").read_text())["teacher"]


@pytest.mark.parametrize("for_authors", [False, True])
def test_an_export_gives_the_unmerged_actions_and_keeps_their_meaning(tuned, tmp_path, for_authors):
    out = exported(tuned.parents[1], tmp_path / "out", for_authors)
    np.testing.assert_array_equal(actions_of(out), actions_of(tuned))
    assert not any("lora" in name for name in load_file(out / "model.safetensors"))
    checkpoint = load_checkpoint(out)
    assert checkpoint.profile == load_profile("xarm7").model_copy(update={"image_size_px": SIZE_PX})
    assert checkpoint.direction.words == ("forward", "backward", "left", "right", "up", "down")
    assert (checkpoint.direction.read_out, checkpoint.training["step"]) == ("last_prompt_token", 4)
    with pytest.raises(InputError, match="exists"):
        exported(tuned, out)


def test_an_export_for_the_authors_has_the_tensors_and_tokenizer_of_their_own_files(fixtures, tmp_path):
    out = exported(theirs := fixtures / "reference_tiny", tmp_path / "out", for_authors=True)
    for pattern in ("model.safetensors", "action_head*", "proprio_projector*", "align_dir_proj*"):
        read = load_file if pattern == "model.safetensors" else torch.load
        ours, wanted = (
            {name.removeprefix("module."): tensor for name, tensor in read(next(folder.glob(pattern))).items()}
            for folder in (out, theirs)
        )
        assert {name: each.shape for name, each in ours.items()} == {name: each.shape for name, each in wanted.items()}
        blanks = ("featurizer.blocks.3.", "fused_featurizer.blocks.4.", "featurizer.norm.", "attn_pool", "film_gen")
        assert all(any(part in name for part in blanks) for name in wanted if not ours[name].equal(wanted[name]))
    for name in ("vocab.json", "added_tokens.json"):
        assert json.loads((out / name).read_bytes()) == json.loads((theirs / name).read_bytes())
    ours, wanted = ((folder / "merges.txt").read_text().splitlines() for folder in (out, theirs))
    assert ours[1:] == wanted[1:]


def test_a_model_from_scratch_has_no_authors_layout_and_no_base(data, tmp_path):
    with pytest.raises(CheckpointError, match="built from scratch"):
        exported("demo", tmp_path / "out", for_authors=True)
    with pytest.raises(InputError, match="has no base"):
        train(lora_recipe("demo", data), tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_the_teacher_is_the_base_from_any_start_unless_the_user_says_otherwise(tuned, data, tmp_path):
    drift, teacher = first_step(tuned, data, tmp_path / "unmerged")
    assert drift > 1e-3
    assert teacher == {"weights": "base", "is_separate_copy": False}
    merged = exported(tuned, tmp_path / "merged", for_authors=True)
    copied = pytest.approx(drift, rel=1e-4), {"weights": "base", "is_separate_copy": True}
    assert first_step(merged, data, tmp_path / "a") == copied
    assert first_step(tuned, data, tmp_path / "b", lora_rank=2) == copied
    for name, start in (("c", merged), ("d", tuned)):
        own = first_step(start, data, tmp_path / name, anchor_to="start")
        assert own == (0, {"weights": "start", "is_separate_copy": False})
    # Its adapters lie on merged weights, so switching them off would not give the base.
    assert first_step(tmp_path / "a", data, tmp_path / "e")[1] == copied[1]


@pytest.mark.parametrize("anchor_to", ["base", "start"])
def test_tuning_all_weights_takes_a_teacher_that_stays_as_it_was(tuned, base, data, tmp_path, anchor_to):
    start = base if anchor_to == "base" else tuned
    settings = {"tune": "all", "anchor_to": anchor_to, "batch_size": 2, "log_every": 1}
    last = train(lora_recipe(start, data, steps=3, **settings), tmp_path / "whole")
    for steps in (2, 3):
        train(lora_recipe(start, data, steps=steps, **settings), tmp_path / "resumed")
    anchors = metrics(tmp_path / "whole", "train/anchor")
    assert anchors[1] == 0 < anchors[2]
    assert metrics(tmp_path / "resumed", "train/anchor") == anchors
    output_layer = "backbone.language.embed_tokens.weight"
    assert (
        load_checkpoint(last)
        .model.get_parameter(output_layer)
        .equal(load_file(tuned / "model.safetensors")[output_layer])
    )


def test_report_25_a_released_start_takes_the_new_robots_sizes_and_statistics(checkpoint, base, tmp_path, capsys):
    data = write_data(tmp_path / "data", "yam_bimanual", episodes=2)
    with pytest.raises(CheckpointError, match="other sizes"):
        train(lora_recipe(checkpoint, data, method="anchor").model_copy(update={"base": str(base)}), tmp_path / "run")
    last = train(lora_recipe(checkpoint, data, method="anchor", anchor_to="start", batch_size=1), tmp_path / "run")
    assert "start afresh: head.output.1, head.start.fc, head.start.norm, proprio_projector.0" in capsys.readouterr().out
    policy, stored = Policy.load(last, "cpu"), json.loads((data / "dataset_statistics.json").read_text())["cups"]
    assert (policy.details["statistics_key"], policy.profile.name) == ("cups", "yam_bimanual")
    frames = dict.fromkeys(policy.cameras, images()["primary"])
    assert policy.predict(frames, stored["proprio"]["mean"], "lift").shape == (8, 14)


def test_a_prismatic_file_without_towers_takes_timms(base, tmp_path, monkeypatch):
    parts = prismatic_parts()
    towers, folders = parts.pop("vision_backbone"), {}
    towers["dino_featurizer.pos_embed"] = torch.linspace(0, 1, 37).repeat(37)[None, :, None].repeat(1, 1, 16)
    for tower, repository in base_vlm.TOWER_REPOSITORIES.items():
        (folders.setdefault(repository, tmp_path / tower)).mkdir()
        tensors = {name.partition(".")[2]: each for name, each in towers.items() if name.startswith(tower)}
        save_file(tensors, folders[repository] / "model.safetensors")
    monkeypatch.setattr(base_vlm, "find_checkpoint", lambda repository, _: folders[repository])
    ours, whole = (
        base_vlm.load_prismatic(base_vlm.find_prismatic(str(folder))).tensors
        for folder in (write_base(tmp_path / "bare", parts=parts), base)
    )
    positions = ours.pop("backbone.towers.0.pos_embed").view(16, 16, 16)
    assert all(tensor.equal(whole[name]) for name, tensor in ours.items())
    centres = ((torch.arange(16) + 0.5) * 37 / 16 - 0.5) / 36  # the ramp runs along each row
    torch.testing.assert_close(positions[5, :, 0], centres, atol=0.005, rtol=0)


@pytest.mark.parametrize(
    ("file", "edit", "cause"),
    [
        ("checkpoint.json", lambda text: text.replace(b'"format_version": 1', b'"format_version": 2', 1), "Update"),
        ("checkpoint.json", lambda text: text.replace(b'"rank": 4', b'"rank": 2'), "no adapters of rank 2"),
        ("trained.safetensors", lambda content: content[:-9], "cut off or damaged"),
        ("trained.safetensors", lambda content: content.replace(b"lora_B", b"lora_C", 1), "do not fit"),
    ],
)
def test_a_damaged_checkpoint_names_the_cause(tuned, tmp_path, file, edit, cause):
    folder = shutil.copytree(tuned, tmp_path / "copy")
    (folder / file).write_bytes(edit((folder / file).read_bytes()))
    with pytest.raises(CheckpointError, match=cause):
        Policy.load(folder, "cpu")


def test_inspect_describes_a_run_and_finds_nan_weights(tuned, tmp_path):
    report, text = inspect_path(tuned.parents[1], None, True, None, None, None)
    assert (report["kind"], report["folder"], report["failures"]) == ("checkpoint", str(tuned), [])
    assert "adapters of rank 4" in text
    assert "for 4 steps of 4 samples. Teacher: base" in text
    folder = shutil.copytree(DEMO_FOLDER, tmp_path / "copy")
    tensors = load_file(DEMO_FOLDER / "model.safetensors")
    save_file(tensors | {"head.output.1.bias": torch.full([7], torch.nan)}, folder / "model.safetensors")
    assert "head.output.1.bias" in inspect_path(folder, None, True, None, None, None)[0]["failures"][0]


def test_export_halves_a_checkpoint_and_never_overwrites(anchor_align, tmp_path):
    out = tmp_path / "an export"
    assert str(out) in anchor_align("export", "demo", "--out", out, "--bfloat16").succeed()
    assert {each.dtype for each in trained_weights(out).values()} == {torch.bfloat16}
    assert "exists" in anchor_align("export", "demo", "--out", out).only_error()
