import json
import shutil
import threading

import numpy as np
import pytest
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from anchor_align_ros.model.run_folders import DEMO_FOLDER
from anchor_align_ros.nodes.examination import Examination
from anchor_align_ros.nodes.messages import image_message, joint_state_message
from anchor_align_ros.observation.checks import Timing, check_skew, check_timing
from anchor_align_ros.robot.profile_files import load_robot_profile

from arm_rig import PATIENT_LIMITS, write_profile

XARM = load_robot_profile("xarm7")


def timing(rate_hz=30, age_s=0.03, silent_s=0):
    arrivals_ns = (np.arange(0, 2 - silent_s, 1 / rate_hz) * 1e9).astype(int)
    return Timing(arrivals_ns - round(age_s * 1e9), arrivals_ns)


@pytest.mark.parametrize(
    ("stream", "level", "words"),
    [
        ({}, "ok", "30 Hz, 30 ms old"),
        ({"rate_hz": 5}, "error", "5 Hz"),
        ({"rate_hz": 100, "silent_s": 0.6}, "error", "silent for 0.6"),
        ({"age_s": 0.4}, "error", "0.400 s behind"),
        ({"age_s": -2}, "error", "2.000 s ahead"),
    ],
)
def test_a_streams_timing_is_judged(stream, level, words):
    [finding] = check_timing("camera", timing(**stream), 2 * 10**9, XARM.limits, 10, "Raise it.")
    assert (finding.level, words in finding.message, bool(finding.fix)) == (level, True, level != "ok")


def test_skew_names_both_streams():
    [finding] = check_skew({"wrist": timing(age_s=0.2), "joints": timing(age_s=0)}, XARM.limits)
    assert (finding.subject, finding.message) == ("wrist", "It is stamped 0.200 s behind joints.")


def test_a_badly_set_up_lab_gets_a_fix_for_each_finding(probe):
    probe.add_camera("primary", qos_profile_sensor_data)
    joints, stop = probe.create_publisher(JointState, "xarm/joint_states", 10), threading.Event()

    def publish():
        while not stop.wait(0.2):
            stamp_ns = probe.get_clock().now().nanoseconds
            probe.cameras["primary"].publish(image_message(np.full((8, 8, 3), 99, np.uint8), stamp_ns, ""))
            joints.publish(joint_state_message(dict.fromkeys(XARM.robot.arms[0].joints, 52), stamp_ns))

    examination, publisher = Examination(probe, XARM), threading.Thread(target=publish)
    publisher.start()
    examination.listen(1.5)
    stop.set()
    publisher.join()
    findings = [*examination.stream_findings(), *examination.driver_findings()]
    assert all(finding.fix for finding in findings)
    for level, subject, words in [
        ("error", "camera primary", "repeats one picture"),
        ("warning", "camera primary", "fastdds.xml"),
        ("error", "camera wrist", "cameras/primary/color/image_raw"),
        ("error", "arm joints", "report_type:=dev"),
        ("error", "arm joints", "joint1 reads 52"),
        ("warning", "arm gripper", "Not checked"),
        ("error", "xarm services", "xarm/get_gripper_position"),
    ]:
        assert any((level, subject) == (f.level, f.subject) and words in f.message + f.fix for f in findings), subject


def test_a_yam_without_its_bus_or_i2rt_is_told_so(probe):
    findings = list(Examination(probe, load_robot_profile("yam_bimanual")).driver_findings())
    assert [(finding.level, finding.subject) for finding in findings] == [
        ("error", subject) for subject in ("CAN can_follower_l", "CAN can_follower_r", "i2rt")
    ]


def test_the_twin_is_examined_and_a_checkpoint_for_another_robot_fails(anchor_align, checkpoint, tmp_path):
    profile = write_profile(tmp_path, limits=PATIENT_LIMITS)
    command = anchor_align("doctor", "--profile", profile, "--sim", "--checkpoint", checkpoint, "--json")
    assert command.finish() == 1
    findings = {finding["subject"]: finding for finding in json.loads(command.out)["findings"]}
    assert all("Hz" in findings[subject]["message"] for subject in ("camera wrist", "arm joints", "arm gripper"))
    assert findings["arm node"]["message"] == "It is disabled."
    assert "rate_hz" in findings["checkpoint"]["fix"]


def test_the_twin_starts_where_the_demo_policy_did_and_swapped_views_are_shown(anchor_align, tmp_path):
    checkpoint = shutil.copytree(DEMO_FOLDER, tmp_path / "policy")
    scene = json.loads((checkpoint / "scene.json").read_text())
    scene["views"] = dict(zip(scene["views"], reversed(scene["views"].values()), strict=True))
    (checkpoint / "scene.json").write_text(json.dumps(scene))
    options = "--profile", write_profile(tmp_path, limits=PATIENT_LIMITS), "--sim", "--overlay", tmp_path / "both.png"
    command = anchor_align("doctor", *options, "--checkpoint", checkpoint, "--json")
    assert command.finish() == 1
    findings = {finding["subject"]: finding["message"] for finding in json.loads(command.out)["findings"]}
    assert findings["scene wrist"] == "It shows what the camera 'primary' showed in training."
    assert findings["scene state"] == "The arm is where the demonstrations began."
    assert (tmp_path / "both.png").read_bytes().startswith(b"\x89PNG")
