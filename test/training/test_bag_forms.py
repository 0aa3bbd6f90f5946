"""One demonstration, saved in every way that people save them."""

import random
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
import zstandard

from arm_rig import write_profile
from demo_bags import (
    CUSTOM,
    INSTRUCTION,
    PRIMARY,
    STATE,
    WRIST,
    Converted,
    assert_same_motion,
    demo,
    edited,
    header,
    in_order,
    joint_state,
    make,
    other_demo,
    plain,
    shifted,
    stamped,
    write_folder,
    write_humble,
    write_mcap,
    write_ros1,
)

DEMO = demo()
THIRDS = [DEMO[:150], DEMO[150:330], DEMO[330:]]


def zstd_file(path):
    packed = path.with_name(f"{path.name}.zstd")
    packed.write_bytes(zstandard.compress(path.read_bytes()))
    path.unlink()
    return packed


def split(folder, write, suffix, first=0):
    for number, part in enumerate(THIRDS, first):
        write(folder / f"demo_{number}{suffix}", part)
    return folder


FORMS = {
    "mcap lz4": lambda folder: write_mcap(folder / "a.mcap", DEMO, "LZ4"),
    "mcap zstd": lambda folder: write_mcap(folder / "a.mcap", DEMO, "ZSTD"),
    "mcap without chunks": lambda folder: write_mcap(folder / "a.mcap", DEMO, use_chunking=False),
    "mcap without checksums": lambda folder: write_mcap(folder / "A.MCAP", DEMO, enable_crcs=False),
    "mcap without definitions": lambda folder: write_mcap(
        folder / "a.mcap", DEMO, definitions={each.type: "" for each in DEMO}
    ),
    "mcap with relative topics": lambda folder: write_mcap(
        folder / "a.mcap", [replace(each, topic=each.topic[1:]) for each in DEMO]
    ),
    "mcap by topic": lambda folder: write_mcap(folder / "a.mcap", sorted(DEMO, key=lambda each: each.topic)),
    "mcap messages packed": lambda folder: write_mcap(folder / "a.mcap", DEMO, pack=zstandard.compress),
    "mcap split": lambda folder: split(folder, write_mcap, ".mcap", first=9),
    "humble": lambda folder: write_humble(folder / "what? #1 100%.db3", DEMO),
    "humble packed": lambda folder: zstd_file(write_humble(folder / "a.db3", DEMO)),
    "humble messages packed": lambda folder: write_humble(folder / "a.db3", DEMO, zstandard.compress),
    "humble split": lambda folder: split(folder, write_humble, ".db3"),
    "humble split and packed": lambda folder: split(folder, lambda *given: zstd_file(write_humble(*given)), ".db3"),
    "ros1": lambda folder: write_ros1(folder / "a.bag", DEMO),
    "ros1 bz2": lambda folder: write_ros1(folder / "a.bag", DEMO, "BZ2"),
    "ros1 lz4": lambda folder: write_ros1(folder / "a.bag", DEMO, "LZ4"),
    "ros1 split": lambda folder: split(folder, write_ros1, ".bag"),
    "tree": lambda folder: write_folder(folder / "monday" / "déjà vu", DEMO).parents[1],
    "metadata file": lambda folder: write_folder(folder, DEMO) / "metadata.yaml",
    **{
        f"folder {storage} {mode}": lambda folder, how=(storage, mode): write_folder(folder, DEMO, *how)
        for storage in ("MCAP", "SQLITE3")
        for mode in ("NONE", "FILE", "MESSAGE")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_each_kind_of_file_gives_the_same_episode(tmp_path, clean, form):
    path = FORMS[form](tmp_path / "bags")
    before = sorted((tmp_path / "bags").rglob("*"))
    episode = Converted(path, out=tmp_path / "out").episode
    assert_same_motion(episode, clean)
    assert (episode.instruction, episode.stamps_ns.tolist()) == (INSTRUCTION, clean.stamps_ns.tolist())
    assert sorted((tmp_path / "bags").rglob("*")) == before


def test_a_killed_recorders_journal_is_read_and_left_alone(tmp_path, clean):
    with closing(write_humble(tmp_path / "a.db3", DEMO, keep_open=True)):
        journal = (tmp_path / "a.db3-wal").read_bytes()
        assert_same_motion(Converted(tmp_path / "a.db3").episode, clean)
        assert (tmp_path / "a.db3-wal").read_bytes() == journal


def test_numbered_files_that_do_not_follow_each_other_are_bags_of_their_own(tmp_path):
    for number in (0, 1, 2):
        write_mcap(tmp_path / "demo" / f"demo_{number}.mcap", other_demo(number))
    converted = Converted(tmp_path / "demo", tmp_path / "demo" / "demo_1.mcap")
    assert [episode.source for episode in converted.episodes] == [f"demo/demo_{number}.mcap" for number in (0, 1, 2)]
    assert converted.warnings + converted.failures == ""


def test_packed_files_are_joined_only_if_their_names_and_times_agree(tmp_path):
    for number, name in enumerate(["pick_1", "pick_2", "pour_3"]):
        zstd_file(write_mcap(tmp_path / "bags" / f"{name}.mcap", other_demo(number)))
    assert len({episode.source for episode in Converted(tmp_path / "bags").episodes}) == 3


def _bayer(rgb):
    mosaic = rgb[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = rgb[::2, ::2, 0], rgb[1::2, 1::2, 2]
    return mosaic


def _opaque(pixels):
    return np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])


ENCODINGS = {
    "bgr8": lambda rgb: rgb[..., ::-1],
    "rgba8": _opaque,
    "bgra8": lambda rgb: _opaque(rgb[..., ::-1]),
    "rgb16": lambda rgb: rgb.astype("<u2") * 257,
    "bayer_rggb8": _bayer,
    "yuv422_yuy2": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUY2),
    "yuv422": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_UYVY),
}


@pytest.mark.parametrize("encoding", [*ENCODINGS, "jpeg", "png"])
def test_each_encoding_gives_the_same_colours_even_with_padded_rows(convert, clean, encoding):
    def encode(message):
        rgb = message.content.data.reshape(48, 64, 3)
        if encoding not in ENCODINGS:
            data = cv2.imencode(f".{encoding}", rgb[..., ::-1])[1].ravel()
            fields = f"rgb8; {encoding} compressed bgr8", data
            content = make("sensor_msgs/CompressedImage", message.content.header, *fields)
            return [replace(message, topic=f"{message.topic}/compressed", content=content)]
        rows = np.ascontiguousarray(ENCODINGS[encoding](rgb)).view(np.uint8).reshape(48, -1)
        rows = np.pad(rows, ((0, 0), (0, 12)), constant_values=77)
        return [message.changed(encoding=encoding, step=rows.shape[1], data=rows.ravel())]

    episode = convert(edited(DEMO, (PRIMARY, WRIST), encode)).episode
    assert_same_motion(episode, clean)
    np.testing.assert_allclose(episode.images["wrist"][3][:20].mean(axis=(0, 1)), (220, 30, 20), atol=4)


def test_joints_may_be_split_over_messages_among_others(convert, clean):
    def scatter(message):
        readings = [*zip(message.content.name, message.content.position, strict=True), ("head_pan", 9.0)]
        random.Random(message.received_ns).shuffle(readings)
        only_efforts = message.changed(position=np.empty(0), effort=np.ones(8))
        return [
            joint_state(message.time_s, dict(readings[:4])),
            only_efforts,
            joint_state(message.time_s, dict(readings[4:])),
        ]

    assert_same_motion(convert(edited(DEMO, [STATE], scatter)).episode, clean)


def test_late_messages_are_placed_by_their_stamps(convert, clean):
    delays = random.Random(0)
    late = [replace(each, received_ns=each.received_ns + delays.randrange(80_000_000)) for each in DEMO]
    assert_same_motion(convert(in_order(late)).episode, clean)


def test_messages_without_stamps_are_placed_by_their_receipt(convert, clean):
    unstamped = edited(DEMO, [STATE], lambda message: [message.changed(header=header(0))])
    assert_same_motion(convert(shifted(unstamped, 0, received_s=3600)).episode, clean)


def _hand(message):
    readings = dict(zip(message.content.name, message.content.position, strict=True))
    fingers = [make("lab_msgs/Finger", 0), make("lab_msgs/Finger", round(100 * readings.pop("gripper")))]
    return [joint_state(message.time_s, readings), stamped("/hand", message.time_s, "lab_msgs/Hand", fingers)]


def test_a_reading_may_come_from_a_custom_message(tmp_path, convert, clean):
    fields = {"gripper": {"topic": "hand", "field": "fingers[1].percent", "scale": 0.01}}
    profile, messages = write_profile(tmp_path, recording={"fields": fields}), edited(DEMO, [STATE], _hand)
    assert_same_motion(convert(messages, profile=profile).episode, clean, atol=1e-6)

    bag = write_humble(tmp_path / "a.db3", messages)
    assert "Give --msg-dir a folder that holds Hand.msg" in Converted(bag, profile=profile).failures
    (folder := tmp_path / "src" / "lab_msgs" / "msg").mkdir(parents=True)
    for name, text in CUSTOM.items():
        (folder / f"{name.rpartition('/')[2]}.msg").write_text(text)
    assert_same_motion(Converted(bag, profile=profile, msg_dir=tmp_path / "src").episode, clean, atol=1e-6)


def test_a_topic_of_another_type_says_how_to_name_its_numbers(convert):
    messages = edited(DEMO, [STATE], lambda message: [plain(STATE, message.time_s, "std_msgs/Float64", 1.0)])
    assert "recording.fields" in convert(messages).failures


CUT_FORMS = [
    "mcap zstd",
    "mcap without chunks",
    "mcap without checksums",
    "humble",
    "folder MCAP NONE",
    "ros1",
    "ros1 lz4",
]


@pytest.mark.parametrize("share", [0.62, 0.8])
@pytest.mark.parametrize("form", CUT_FORMS)
def test_a_cut_off_bag_gives_what_is_intact_and_says_so(tmp_path, clean, form, share):
    path = FORMS[form](tmp_path / "bag")
    file = next(path.glob("*.mcap")) if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: round(share * file.stat().st_size)])
    converted = Converted(path, out=tmp_path / "out")
    [episode] = converted.episodes
    assert f"{file.name} is cut off" in converted.warnings
    assert 0.7 * share * len(clean) < len(episode) <= len(clean)
    assert_same_motion(episode, clean.at_steps(np.arange(len(episode))))
    assert not episode.is_complete


def test_a_cut_off_packed_file_gives_what_is_intact(tmp_path, clean):
    noise = np.random.default_rng(0).integers(0, 256, 8000, np.uint8)
    padded = edited(
        DEMO,
        [PRIMARY],
        lambda each: [each, replace(each.changed(data=noise + np.uint8(each.received_ns % 251)), topic="/noise")],
    )
    path = zstd_file(write_mcap(tmp_path / "a.mcap", padded))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    converted = Converted(path)
    assert "is cut off" in converted.warnings
    assert_same_motion(converted.episodes[0], clean.at_steps(np.arange(len(converted.episodes[0]))))


def test_a_damaged_chunk_is_a_gap_and_never_data(tmp_path, clean):
    path = write_mcap(tmp_path / "a.mcap", DEMO)
    data = bytearray(path.read_bytes())
    for position in (len(data) // 2, len(data) // 2 + 100_000):
        data[position] ^= 0xFF
    path.write_bytes(data)
    converted = Converted(path)
    assert "has damaged chunks" in converted.warnings
    assert len(converted.episodes) == 2


def test_a_missing_file_of_a_split_bag_is_named(tmp_path):
    folder = split(tmp_path / "demo", write_mcap, ".mcap")
    names = [f"demo/demo_{index}.mcap" for index in range(4)]
    (folder / "metadata.yaml").write_text(
        f"rosbag2_bagfile_information: {{relative_file_paths: {names}, message_count: 900}}"
    )
    assert "demo_3.mcap is missing" in Converted(folder).warnings


@pytest.mark.parametrize("form", ["mcap without checksums", "mcap zstd", "humble", "ros1"])
def test_seeded_damage_never_crashes_or_hangs(tmp_path, form):
    path, damage = FORMS[form](tmp_path / "source"), random.Random(1)
    (tmp_path / "bags").mkdir()
    for index in range(8):
        data = bytearray(path.read_bytes())
        for _ in range(5):
            start = damage.randrange(len(data) if index % 2 else 3000)
            data[start : start + 40] = damage.randbytes(40)
        (tmp_path / "bags" / f"{index}{path.suffix}").write_bytes(data)
    converted = Converted(tmp_path / "bags", instruction="go")
    assert len(converted.summary.sources) == 8
    assert all(result.episodes or result.failures for result in converted.summary.sources.values())
    assert "Its process" not in converted.failures
