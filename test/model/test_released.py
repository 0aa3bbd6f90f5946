import json
import os
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from anchor_align_ros import AnchorAlignError, Policy
from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.inference.chunk_policy import open_policy
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.robot.profile_files import load_profile

from small_checkpoint import INSTRUCTION, STATE, frame, images, statistics, write_checkpoint

HEAD = "action_head--100_checkpoint.pt"
FILES = [
    "config.json",
    "preprocessor_config.json",
    "dataset_statistics.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "model.safetensors",
    HEAD,
    "proprio_projector--100_checkpoint.pt",
]


def predict(checkpoint, **options):
    return Policy.load(checkpoint, "cpu", "float32", **options).predict(images(), STATE, INSTRUCTION)


def write_statistics(checkpoint, **datasets):
    (checkpoint / "dataset_statistics.json").write_text(json.dumps(datasets))


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_named(checkpoint, name):
    (checkpoint / name).unlink()
    with pytest.raises(CheckpointError, match=f"{name.partition('--')[0]}.* is missing"):
        Policy.load(checkpoint)


@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
@pytest.mark.parametrize("name", FILES)
def test_a_cut_off_file_is_named(checkpoint, name, kept):
    os.truncate(checkpoint / name, int(kept * (checkpoint / name).stat().st_size))
    with pytest.raises(CheckpointError, match=f"{name}.*download it again|{name}.*Download it again") as caught:
        Policy.load(checkpoint)
    assert len(str(caught.value)) < len(str(checkpoint)) + 300, "the error must not quote the whole file"


def test_a_pickled_object_is_refused_and_never_run(checkpoint, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"module.weight": MakesAFolder()}, checkpoint / HEAD)
    with pytest.raises(CheckpointError, match="more than named tensors"):
        Policy.load(checkpoint)
    assert not (tmp_path / "ran").exists()


def test_harmless_variations_of_the_layout_change_nothing(checkpoint):
    expected = predict(checkpoint)
    head = {name.removeprefix("module."): value for name, value in torch.load(checkpoint / HEAD).items()}
    (checkpoint / HEAD).unlink()
    torch.save(head, checkpoint / "action_head--checkpoint.pt")
    (checkpoint / "align_dir_proj--100_checkpoint.pt").unlink()
    weights = load_file(checkpoint / "model.safetensors") | {"language_model.lm_head.weight": torch.zeros(272, 32)}
    save_file({name: value.float() for name, value in weights.items()}, checkpoint / "model.safetensors")
    (checkpoint / "modeling_prismatic.py").write_text("raise SystemExit")
    (checkpoint / "._action_head--checkpoint.pt").write_text("left by macOS")
    for path in [*checkpoint.glob("*.json"), checkpoint / "merges.txt"]:
        path.write_text(path.read_text("utf-8") + "\n" * (path.suffix == ".json"), "utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(predict(checkpoint), expected)


def test_tensors_saved_on_a_gpu_load_without_one(checkpoint, monkeypatch):
    expected, head = predict(checkpoint), torch.load(checkpoint / HEAD)
    with monkeypatch.context() as saving:
        saving.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
        torch.save(head, checkpoint / HEAD)
    assert b"cuda:3" in (checkpoint / HEAD).read_bytes()
    np.testing.assert_array_equal(predict(checkpoint), expected)


def test_a_loaded_policy_survives_its_files_being_overwritten(checkpoint):
    policy, expected = Policy.load(checkpoint, "cpu", "float32"), predict(checkpoint)
    for path in checkpoint.iterdir():
        path.write_bytes(bytes(path.stat().st_size))
    np.testing.assert_array_equal(policy.predict(images(), STATE, INSTRUCTION), expected)


def test_two_heads_are_ambiguous(checkpoint):
    shutil.copy(checkpoint / HEAD, checkpoint / "action_head--200_checkpoint.pt")
    with pytest.raises(CheckpointError, match=r"several action_head files.*--100.*--200"):
        Policy.load(checkpoint)


@pytest.mark.parametrize("change", [{"intermediate_size": 64}, {"num_hidden_layers": 2}, {"num_hidden_layers": 4}])
def test_weights_must_fit_the_config(checkpoint, change):
    config = json.loads((checkpoint / "config.json").read_text())
    config["text_config"] |= change
    (checkpoint / "config.json").write_text(json.dumps(config))
    with pytest.raises(CheckpointError, match=r"do not fit its config\.json: .* and should be"):
        Policy.load(checkpoint)


def test_the_parent_of_checkpoints_lists_them(checkpoint):
    with pytest.raises(CheckpointError, match=f"Name one inside it: {checkpoint}"):
        Policy.load(checkpoint.parent)


def test_several_statistics_need_a_key_or_a_benchmark(checkpoint):
    expected, shifted = predict(checkpoint), statistics()
    shifted["action"]["q99"][0] += 1
    write_statistics(checkpoint, libero_goal_no_noops=shifted, libero_10_no_noops=statistics())
    for options in ({}, {"benchmark": "libero_object"}, {"statistics_key": "goal"}):
        with pytest.raises(CheckpointError, match="one of: libero_10_no_noops, libero_goal_no_noops"):
            Policy.load(checkpoint, **options)
    np.testing.assert_array_equal(predict(checkpoint, benchmark="libero_10"), expected)
    assert not np.allclose(predict(checkpoint, benchmark="libero_10", statistics_key="libero_goal"), expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"proprio": statistics(state_size=7)["proprio"]}, r"\(8, 7\), but dataset_statistics.json has \(7, 7\)"),
        ({"action": {"q01": [float("nan")] * 7, "q99": [1] * 7}}, r"action\.q01\.0: Input should be a finite"),
        ({"action": {"q01": [1] * 7, "q99": [0] * 7}}, "q01 must not exceed q99"),
    ],
)
def test_bad_statistics_are_refused(checkpoint, change, cause):
    write_statistics(checkpoint, libero_goal=statistics() | change)
    with pytest.raises(AnchorAlignError, match=cause):
        Policy.load(checkpoint)


def test_sizes_come_from_the_checkpoint(tmp_path):
    checkpoint = write_checkpoint(tmp_path / "bimanual", action_size=14, state_size=3)
    profile = load_profile("libero").model_dump(mode="json")
    profile["cameras"] = [{"name": name, "topic": name} for name in ("top", "left", "right")]
    profile["state"]["channels"], profile["action"]["channels"] = list("abc"), list("abcdefghijklmn")
    supplement = {"format_version": 1, "chunk_steps": 64, "profile": profile}
    (checkpoint / "anchor_align.json").write_text(json.dumps(supplement))
    frames = {"left": frame(1), "right": frame(2), "top": frame(0)}
    assert Policy.load(checkpoint).predict(frames, [0, 0, 0], INSTRUCTION).shape == (64, 14)
    with pytest.raises(CheckpointError, match=r"trained with cameras = \('top', 'left', 'right'\)"):
        open_policy(PolicyOptions(checkpoint=str(checkpoint)), load_profile("libero"))


def test_a_checkpoint_of_unknown_meaning_predicts_but_drives_nothing(checkpoint):
    write_statistics(checkpoint, my_kitchen=statistics())
    assert predict(checkpoint).shape == (8, 7)
    with pytest.raises(CheckpointError, match="does not say what its actions mean"):
        open_policy(PolicyOptions(checkpoint=str(checkpoint)), load_profile("libero"))
