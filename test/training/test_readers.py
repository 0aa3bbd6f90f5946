"""Each format through the one episode interface, and through `convert`. The files follow their makers' writers."""

import json
import os
import pickle
import random

import av
import cv2
import h5py
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from anchor_align_ros.errors import InputError
from anchor_align_ros.workers import run_in_processes
from training.readers.opening import open_dataset

from demo_bags import (
    WRIST,
    Converted,
    assert_same_motion,
    demo,
    number_on,
    other_demo,
    picture,
    sway,
    without,
    write_mcap,
)

STEPS = 12
NUMBERS = np.random.default_rng(0).uniform(-1, 1, (200, 15))
GRASP = np.repeat([-1.0, 1.0], STEPS // 2)


def write_libero(path, convention="opengl"):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs["macros_image_convention"] = convention
        for number in (10, 2, 0):
            group, rows = file.create_group(f"data/demo_{number}"), NUMBERS[number : number + STEPS]
            group["actions"] = np.column_stack([rows[:, :6], GRASP])
            group["obs/ee_states"], group["obs/gripper_states"] = rows[:, 6:12], rows[:, 12:14]
            for key, first in (("agentview_rgb", number), ("eye_in_hand_rgb", 100 + number)):
                turned = np.array([picture(first + step)[::-1, ::-1] for step in range(STEPS)])
                group[f"obs/{key}"] = turned if convention == "opengl" else turned[:, ::-1]


@pytest.mark.parametrize("convention", ["opengl", "opencv"])
def test_libero_hdf5_is_turned_upright_and_its_gripper_is_ours(tmp_path, convention):
    write_libero(tmp_path / "suite" / "KITCHEN_SCENE10_open_the_drawer_demo.hdf5", convention)
    write_libero(tmp_path / "suite" / "pick_up_the_milk_demo.hdf5", convention)
    dataset, converted = open_dataset(tmp_path / "suite"), Converted(tmp_path / "suite", profile=None)
    for episodes in (dataset, converted.episodes):
        assert [(each.instruction, each.index_in_source) for each in episodes][2:4] == [
            ("open the drawer", 10),
            ("pick up the milk", 0),
        ]
        np.testing.assert_allclose(episodes[1].states, NUMBERS[2 : 2 + STEPS, 6:14], atol=1e-6)
        np.testing.assert_allclose(
            episodes[1].actions, np.column_stack([NUMBERS[2 : 2 + STEPS, :6], GRASP < 0]), atol=1e-6
        )
        assert [number_on(episodes[1].images[camera][3]) for camera in ("primary", "wrist")] == [5, 105]
    assert converted.dataset.profile.name == "libero"
    assert "It was made with rate_hz = 20" in Converted(tmp_path / "suite", profile="xarm7").failures


def test_the_public_libero_datasets_gripper_is_turned_round_but_never_ours(tmp_path):
    write_libero(tmp_path / "task_demo.hdf5")
    ours = Converted(tmp_path / "task_demo.hdf5", profile=None, name="libero_goal")
    assert ours.episodes[0].actions[:, -1].tolist() == [1] * 6 + [0] * 6
    (ours.summary.folder / "anchor_align.json").unlink()  # its 1 now means what it does in the public ones: closed
    public = open_dataset(ours.summary.folder)
    assert (public.profile.name, public[0].actions[:, -1].tolist()) == ("libero", [0] * 6 + [1] * 6)


def write_calvin(folder, first, labels=None):
    (folder / "lang_annotations").mkdir(parents=True)
    for step in range(first, first + 20):
        action, images = (
            [*NUMBERS[step, :6], 1 if step % 10 < 5 else -1],
            {"rgb_static": picture(step), "rgb_gripper": picture(step + 100)},
        )
        np.savez_compressed(
            folder / f"episode_{step:07}.npz",
            robot_obs=NUMBERS[step],
            rel_actions=action,
            actions=np.zeros(7),
            **images,
        )
    np.save(folder / "ep_start_end_ids.npy", [[first, first + 19]])
    windows = [(np.int64(first + 1), first + 10), (first + 8, first + 19)]
    language = {"ann": ["push the block", "turn on the led"], "emb": np.zeros((2, 1, 4), np.float32)}
    np.save(folder / "lang_annotations/auto_lang_ann.npy", labels or {"language": language, "info": {"indx": windows}})


def test_calvin_gives_its_labelled_windows_and_keeps_its_split(tmp_path):
    write_calvin(tmp_path / "task_D_D" / "training", 30)
    write_calvin(tmp_path / "task_D_D" / "validation", 0)
    converted = Converted(tmp_path / "task_D_D", profile="calvin", val_share=0.1)
    for episodes in (open_dataset(tmp_path / "task_D_D"), converted.episodes):
        assert [(len(each), each.split) for each in episodes] == [
            (10, "train"),
            (12, "train"),
            (10, "val"),
            (12, "val"),
        ]
        np.testing.assert_allclose(episodes[0].states, NUMBERS[31:41][:, [0, 1, 2, 3, 4, 5, 6, 14]], atol=1e-6)
        assert episodes[0].actions[:, -1].tolist() == [1] * 4 + [0] * 5 + [1]
        assert (episodes[1].instruction, number_on(episodes[1].images["wrist"][-1])) == ("turn on the led", 149)


def test_calvins_pickle_runs_nothing(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_calvin(tmp_path / "training", 0, {"language": MakesAFolder()})
    with pytest.raises(InputError, match="only arrays are unpickled"):
        open_dataset(tmp_path)
    assert not (tmp_path / "ran").exists()


def lerobot_rows(first, count):
    return np.array(
        [[*np.degrees(sway(step / 10)), 800 * (step % 20 < 10)] for step in range(first, first + count)], np.float32
    )


def write_lerobot(folder):
    """The paper's xArm7 data: degrees and pulses. Three episodes share each file, and one camera is no video."""
    names, lengths = [f"joint{index}" for index in range(1, 8)] + ["gripper"], [20, 25, 30]
    starts, total = np.cumsum([0, *lengths[:-1]]).tolist(), sum(lengths)
    high, wrist = "observation.images.cam_high", "observation.images.hand"
    features = {
        "observation.state": {"dtype": "float32", "shape": [8], "names": {"motors": names[::-1]}},
        "action": {"dtype": "float32", "shape": [8], "names": names},
        high: {"dtype": "video", "shape": [48, 64, 3]},
        wrist: {"dtype": "image", "shape": [48, 64, 3]},
    }
    file = "chunk-{chunk_index:03d}/file-{file_index:03d}"
    paths = {"data_path": f"data/{file}.parquet", "video_path": f"videos/{{video_key}}/{file}.mp4"}
    for part in ("meta/episodes", "data", f"videos/{high}"):
        (folder / part / "chunk-000").mkdir(parents=True)
    (folder / "meta/info.json").write_text(
        json.dumps({"codebase_version": "v3.0", "fps": 30, "total_episodes": 3, "features": features, **paths})
    )
    frames = np.concatenate([np.arange(length) for length in lengths])
    steps = {
        "observation.state": lerobot_rows(0, total)[:, ::-1].tolist(),
        "action": lerobot_rows(1, total).tolist(),
        "timestamp": (frames / 30).astype(np.float32),
        "frame_index": frames,
        "episode_index": np.repeat([0, 1, 2], lengths),
        wrist: [{"bytes": cv2.imencode(".png", picture(100 + step)[..., ::-1])[1].tobytes()} for step in range(total)],
    }
    parquet.write_table(pa.table(steps), folder / "data/chunk-000/file-000.parquet")
    episodes = {"episode_index": [0, 1, 2], "tasks": [["lift"], ["pour"], ["drop"]], "length": lengths}
    episodes |= {
        f"{part}/{number}": [0] * 3 for part in ("data", f"videos/{high}") for number in ("chunk_index", "file_index")
    }
    episodes[f"videos/{high}/from_timestamp"] = [start / 30 for start in starts]
    parquet.write_table(pa.table(episodes), folder / "meta/episodes/chunk-000/file-000.parquet")
    with av.open(str(folder / f"videos/{high}/chunk-000/file-000.mp4"), "w") as container:
        stream = container.add_stream("h264", rate=30, width=64, height=48, options={"g": "16"})
        for step in range(total):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(step), format="rgb24")))
        container.mux(stream.encode())
    return folder


def test_lerobot_frames_can_be_read_in_any_order_and_in_another_process(tmp_path):
    episode = open_dataset(write_lerobot(tmp_path))[2]
    steps = [*range(30), *random.Random(0).choices(range(30), k=40)]
    assert [number_on(episode.images["primary"][step]) for step in steps] == [45 + step for step in steps]
    assert number_on(pickle.loads(pickle.dumps(episode)).images["primary"][4]) == 49
    [(_, number)] = run_in_processes(lambda step: number_on(episode.images["primary"][step]), [7], 1)
    assert number == 52
    np.testing.assert_array_equal(episode.actions, lerobot_rows(46, 30))


def test_lerobot_converts_once_its_units_are_given_and_never_before(tmp_path):
    folder, options = write_lerobot(tmp_path / "mugs"), {"profile": "xarm7_joints"}
    assert "It runs at 30 Hz" in Converted(folder).failures
    for words, option in (
        ("--degrees", {"degrees": True}),
        ("--gripper-range", {"gripper_range": "0,800"}),
        ("--cameras wrist=NAME", {"cameras": "wrist=hand"}),
    ):
        assert words in Converted(folder, **options).failures
        options |= option
    converted = Converted(folder, **options)
    episode = converted.episodes[1]
    np.testing.assert_allclose(episode.states[:, :7], [sway(step / 10) for step in range(20, 45)], atol=1e-6)
    assert episode.actions[:, 7].tolist() == [1] * 9 + [0] * 10 + [1] * 6
    assert (episode.instruction, number_on(episode.images["wrist"][1]), number_on(episode.images["primary"][1])) == (
        "pour",
        121,
        21,
    )
    assert converted.dataset.profile.action.source == "commanded"


def test_our_own_datasets_merge(tmp_path, clean):
    parts = [
        Converted(write_mcap(tmp_path / f"{number}.mcap", other_demo(number)), name=f"part{number}")
        for number in (0, 1)
    ]
    merged = Converted(*(part.summary.folder for part in parts), profile=None, out=tmp_path / "merged")
    assert [episode.source for episode in merged.episodes] == ["0.mcap", "1.mcap"]
    assert_same_motion(merged.episodes[0], clean)
    with pytest.raises(InputError, match="holds several datasets"):
        open_dataset(tmp_path / "out")


def test_pieces_of_one_demonstration_stay_together_when_converted_again(tmp_path):
    for number in range(4):
        write_mcap(
            tmp_path / "bags" / f"{number}.mcap",
            without(other_demo(number, seconds=4), WRIST, 100 * number + 1.5, 100 * number + 2),
        )
    again = Converted(Converted(tmp_path / "bags").summary.folder, profile=None, name="again", val_share=0.4)
    assert (len(again.episodes), len({(each.source, each.split) for each in again.episodes})) == (8, 4)


def test_any_damage_to_a_shard_is_an_error_and_never_wrong_data(convert):
    folder, damage = convert(demo()).summary.folder, random.Random(0)
    [shard] = folder.glob("*.tfrecord-*")
    whole = shard.read_bytes()
    for position in [*range(14), *damage.sample(range(len(whole)), 100), len(whole) - 1]:
        for content in (
            whole[:position],
            whole[:position] + bytes([whole[position] ^ damage.randrange(1, 256)]) + whole[position + 1 :],
        ):
            shard.write_bytes(content)
            with pytest.raises(InputError, match=shard.name):
                open_dataset(folder)[0]
    shard.write_bytes(whole * 2)
    with pytest.raises(InputError, match="holds 2 episodes"):
        open_dataset(folder)[0]


def test_a_newer_format_is_refused_by_name(convert):
    supplement = convert(demo()).summary.folder / "anchor_align.json"
    supplement.write_text(supplement.read_text().replace('"format_version": 1', '"format_version": 2', 1))
    with pytest.raises(InputError, match="format version 2"):
        open_dataset(supplement.parent)
