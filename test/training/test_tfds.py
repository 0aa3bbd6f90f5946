"""Our writer and reader against the real TFDS, which runs once, in its own environment and without a network."""

import json
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest

from training.readers.opening import open_dataset
from training.rlds import writer

from demo_bags import Converted, other_demo, write_mcap

ROOT = Path(__file__).parents[2]
INSTRUCTION = "lève la tasse 杯"
# One group, so that parallel runs start TensorFlow once.
pytestmark = pytest.mark.xdist_group("tfds")


@pytest.fixture(scope="module")
def folders(tmp_path_factory, samples):
    folder = tmp_path_factory.mktemp("tfds")
    for number in range(5):
        write_mcap(folder / "bags" / f"{number}.mcap", other_demo(number))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "SHARD_BYTES", 100_000)
        ours = Converted(folder / "bags", name="my_demo2", val_share=0.2, instruction=INSTRUCTION).summary.folder
    (foreign := folder / "lab" / "2.0.0").mkdir(parents=True)
    return {"ours": ours, "bridge": samples / "rlds/bridge_dataset/1.0.0", "foreign": foreign}


@pytest.fixture(scope="module")
def tfds(folders, tfds_python):
    root = folders["ours"].parents[1]
    request = {"folders": folders, "foreign": folders["foreign"], "name": "my_demo2", "root": root}
    (root / "request.json").write_text(json.dumps(request, default=str))
    program = ROOT / "scripts/loopback-only", tfds_python, ROOT / "test/support/tfds_oracle.py"
    subprocess.run([*program, root / "request.json", root / "answer.pickle"], check=True)
    answer = pickle.loads((root / "answer.pickle").read_bytes())
    assert answer["version"] == "4.9.3"
    return answer


def assert_read_alike(folder, theirs, left_out=()):
    dataset = open_dataset(folder)
    assert len(dataset) == len(theirs)
    for index, (split, expected) in enumerate(theirs):
        values = dataset.values(index)
        assert (dataset[index].split, values.keys()) == (split, expected.keys() - set(left_out))
        for key, value in values.items():
            np.testing.assert_array_equal(value, expected[key], err_msg=key, strict=isinstance(value, np.ndarray))


@pytest.mark.parametrize("how", ["ours", "by name"])
def test_tfds_loads_our_output_with_equal_values(tfds, folders, clean, how):
    """https://github.com/openvla/openvla/issues/24"""
    assert len(list(folders["ours"].glob("*-train.tfrecord-*"))) > 1
    assert [split for split, _ in tfds[how]] == ["train"] * 4 + ["val"]
    assert_read_alike(folders["ours"], tfds[how])
    [first] = [episode for _, episode in tfds[how] if episode["episode_metadata/file_path"] == b"bags/0.mcap"]
    np.testing.assert_array_equal(first["steps/action"], clean.actions)
    np.testing.assert_array_equal(first["steps/stamp_ns"], clean.stamps_ns)
    assert set(first["steps/language_instruction"]) == {INSTRUCTION.encode()}
    for key, step in (("is_first", 0), ("is_last", 29), ("is_terminal", 29), ("reward", 29)):
        assert np.flatnonzero(first[f"steps/{key}"]).tolist() == [step]
    assert [image[:2] for image in tfds["undecoded"]] == [b"\xff\xd8"] * 5


def test_we_read_the_bridge_sample_as_tfds_does(tfds, folders):
    assert len(tfds["bridge"]) == 50
    assert_read_alike(folders["bridge"], tfds["bridge"])
    episode, (_, expected) = open_dataset(folders["bridge"].parents[1])[31], tfds["bridge"][31]
    np.testing.assert_array_equal(episode.images["image_2"][7], expected["steps/observation/image_2"][7])
    np.testing.assert_array_equal(episode.states, expected["steps/observation/state"])
    assert episode.instruction.encode() == expected["steps/language_instruction"][0]


def test_we_read_another_labs_encodings_as_tfds_does(tfds, folders):
    assert_read_alike(folders["foreign"], tfds["foreign"], ["steps/observation/contacts", "steps/observation/depth"])
    episode = open_dataset(folders["foreign"])[2]
    assert (episode.instruction, list(episode.images), episode.states.shape) == ("öffne die Tür", ["primary"], (4, 3))
