import base64
import json
import re
from collections import Counter
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
import yaml

from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.pixels import decode_stored
from anchor_align_ros.robot.directions import DIRECTION_WORDS, NO_DIRECTION, direction_labels
from anchor_align_ros.robot.profile_files import load_profile
from training.inspection.draft_profile import draft_profile
from training.inspection.run import inspect_path

from demo_bags import (
    HOME,
    PRIMARY,
    STATE,
    WRIST,
    Converted,
    demo,
    edited,
    grasp,
    joint_state,
    other_demo,
    sway,
    times_s,
    without,
    write_mcap,
)

COUNTS = {
    "jazzy_mcap_talker": 20, "jazzy_mcap_split": 6074, "jazzy_mcap_services": 10, "humble_sqlite_talker": 20,
    "humble_file_compression": 775, "humble_message_compression": 1127, "humble_multiple_files": 52,
    "kilted_mcap_zstd": 6, "sqlite_pose_imu": 4695, "ros1/joint_states_indexed.bag": 1598, "ros1/tiny.bag": 7,
}  # fmt: skip


def inspect(path, page=None, profile=None):
    return inspect_path(path, page, False, profile, None, None)[0]


@pytest.mark.parametrize("name", COUNTS)
def test_each_sample_has_its_count_with_no_option(samples, name):
    """https://github.com/mbpeterson70/robotdatapy/pull/30"""
    report = inspect(samples / name)
    assert (sum(topic["count"] for topic in report["topics"]), report["bags"][0]["warnings"]) == (COUNTS[name], [])
    assert len(report["bags"]) == 1


def test_a_tree_of_bags_is_summed_and_its_messages_are_decoded(anchor_align, samples):
    report = json.loads(anchor_align("inspect", samples, "--json").succeed())
    assert sum(topic["count"] for topic in report["topics"]) == sum(COUNTS.values())
    assert all({"name", "type", "count"} <= topic.keys() for topic in report["topics"])
    assert [len(topic["joints"]) for topic in report["topics"] if "joints" in topic] == [42]
    assert [topic["format"] for topic in report["topics"] if "format" in topic] == ["346x260 mono8"] * 2


def test_rates_and_gaps_are_found(anchor_align, tmp_path):
    bag = write_mcap(tmp_path / "a.mcap", without(demo(4), WRIST, 1.5, 2.5))
    topics = {topic["name"]: topic for topic in inspect(bag)["topics"]}
    assert [round(topics[name]["rate_hz"], 1) for name in (PRIMARY, WRIST, STATE)] == [30, 30, 100]
    assert (topics[WRIST]["gaps"], topics[PRIMARY]["gaps"]) == ([{"at_s": 1.5, "length_s": 1}], [])
    text = anchor_align("inspect", bag).succeed()
    assert "gaps: 1, the longest 1.00 s from 1.50 s" in text
    assert "topics of the profile xarm7" in text


def test_a_draft_profile_converts_the_bag_of_a_robot_that_we_do_not_ship(anchor_align, tmp_path):
    draft = tmp_path / "mine.yaml"
    names, topics = (
        ["pan", "on", "1: lift", "finger_joint"],
        {PRIMARY: "/z_top/image_raw", WRIST: "/hand_cam/image_raw"},
    )
    messages = edited(
        demo(),
        [STATE],
        lambda each: [
            joint_state(
                each.time_s,
                dict(zip(names, [*sway(each.time_s)[:3], 2 * (1 - grasp(each.time_s))], strict=True)),
                "/joint_states",
            )
        ],
    )
    bag = write_mcap(
        tmp_path / "a.mcap", [replace(each, topic=topics.get(each.topic, each.topic)) for each in messages]
    )
    assert "No shipped profile" in anchor_align("inspect", bag, "--draft-profile", draft).succeed()
    assert "exists" in anchor_align("inspect", bag, "--draft-profile", draft).only_error()
    assert {camera.name: camera.topic for camera in load_profile(draft).cameras} == {
        "primary": topics[PRIMARY],
        "wrist": topics[WRIST],
    }
    (no_hand := tmp_path / "no hand.yaml").write_text(f"extends: {draft}\nrecording: {{grippers: []}}")
    with pytest.raises(InputError, match="has no gripper"):
        Converted(bag, profile=no_hand)
    episode = Converted(bag, profile=draft).episode
    np.testing.assert_allclose(
        episode.actions[:, :3], [sway(time_s + 0.1)[:3] for time_s in times_s(episode)], atol=1e-6
    )
    assert episode.actions[:, 3].tolist() == [1] * 10 + [0] * 10 + [1] * 10
    assert episode.states[:, 3].max() == pytest.approx(0.8)  # as the live node passes it on
    in_degrees = [joint_state(0, dict(zip(names, [*np.degrees(HOME[1:4]), 0], strict=True)), "/arm/command")]
    bag = write_mcap(
        tmp_path / "b.mcap", in_degrees + [replace(each, topic=topics.get(each.topic, each.topic)) for each in messages]
    )
    assert "--actions measured" in Converted(bag, profile=draft, name="b").failures


@pytest.mark.parametrize(
    ("joints", "kept"),
    [
        (["elbow_joint", "robotiq_85_left_knuckle_joint", "robotiq_85_right_knuckle_joint"], 2),
        (["left_elbow", "left_finger", "right_elbow", "right_finger", "right_finger_tip"], 4),
    ],
)
def test_a_draft_has_one_gripper_joint_for_each_hand(joints, kept):
    seen = {name: {"first": 0, "min": 0, "max": 0.8} for name in joints}
    draft = yaml.safe_load(draft_profile([{"name": "/joint_states", "type": "", "joints": seen}]))
    assert draft["action"]["channels"] == joints[:kept]
    assert draft["recording"]["grippers"] == [{"joint": name, "closed": 0.8, "open": 0} for name in joints[1:kept:2]]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = Counter(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name in ("src", "href") or name.startswith("on")]

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_shows_outliers_and_keeps_text_as_text(anchor_align, tmp_path):
    instruction, name = '</title><script>alert("x")</script> {{ 7*7 }} & more', "<img src=x onerror=y>"
    for number in range(1, 7):
        write_mcap(tmp_path / "bags" / f"{number}.mcap", other_demo(number))
    leap = demo(
        joints=lambda time_s: sway(time_s) + 0.3 * (time_s > 1.55) * np.eye(7)[6],
        opening=lambda _: 1,
        instruction=instruction,
    )
    write_mcap(tmp_path / "bags" / f"{name}.mcap", leap)
    folder = Converted(tmp_path / "bags").summary.folder
    report = json.loads(anchor_align("inspect", folder, "--json", "--out", tmp_path / "page.html").succeed())
    [outlier] = report["outliers"]
    assert re.fullmatch(
        r"rz is -0\.3\d* at step 15, far outside .* Its gripper never moves\.", " ".join(outlier["reasons"])
    )
    assert (report["episodes"], report["steps"], sum(report["directions"].values())) == (7, 210, 7 * 23)

    page = Page(tmp_path / "page.html")
    assert instruction in page.text
    assert name in page.text
    assert (page.tags["script"], page.tags["img"], page.tags["polyline"]) == (0, 7, 7 * 7)
    assert all(link.startswith(("#", "data:image/jpeg")) for link in page.links)
    film = decode_stored(base64.b64decode(page.links[-1].partition(",")[2]))
    np.testing.assert_allclose(film[:40].mean(axis=(0, 1)), (220, 30, 20), atol=4)


def test_another_writers_dataset_is_described_too(samples, tmp_path):
    report = inspect(samples / "rlds", tmp_path / "page.html")
    assert (report["splits"], report["directions"], report["cameras"]["image_3"]) == (
        {"train": 25, "val": 25},
        None,
        "64x64",
    )
    assert Page(tmp_path / "page.html").tags["img"] == 48


@pytest.mark.parametrize(
    ("word", "step_m"),
    [("forward", (0.01, 0.002, 0)), ("right", (0, -0.01, 0.009)), ("down", (0, 0, -0.002)), (None, (0.001, 0, 0))],
)
def test_a_direction_is_the_larger_motion_of_either_arm_and_rest_has_none(word, step_m):
    actions = np.tile([0, 0, 0.0005, 0.3, 0, 0, 1, *step_m, 0, 0, 0, 1], (9, 1))
    expected = DIRECTION_WORDS.index(word) if word else NO_DIRECTION
    assert direction_labels(load_profile("yam_bimanual"), actions, 8).tolist() == [expected] * 2


def test_joint_actions_get_their_direction_from_the_kinematics():
    actions = np.tile([*HOME, 1], (8, 1)) + np.outer(np.arange(8), 0.01 * np.eye(8)[0])  # the base turns anticlockwise
    assert [DIRECTION_WORDS[label] for label in direction_labels(load_profile("xarm7_joints"), actions, 8)] == ["left"]
