"""The policy node as users run it: its own process, a real checkpoint, real topics."""

import array
import os
import signal
import time

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import DescribeParameters
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import String

from anchor_align_ros import Policy
from anchor_align_ros.config_files import CONFIG_FOLDER
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.nodes.doctor import checkpoint_findings
from anchor_align_ros.nodes.graph import NodeSpec, python_module
from anchor_align_ros.nodes.messages import chunk_actions, image_message
from anchor_align_ros.nodes.policy_node import PolicyNode
from anchor_align_ros.nodes.policy_parameters import PolicyParameters
from anchor_align_ros.robot.profile_files import load_robot_profile

from ros_probe import PROFILE, Probe
from small_checkpoint import INSTRUCTION, STATE, frame, images


@pytest.fixture
def start_node(start, probe, checkpoint, tmp_path):
    # A generous age limit, so that no result depends on this machine's speed.
    profile = tmp_path / "patient.yaml"
    profile.write_text((CONFIG_FOLDER / "profiles/libero.yaml").read_text().replace("age_s: 0.5", "age_s: 60"))

    def start_node(*remaps, environment=None, **parameters):
        defaults = {"checkpoint": str(checkpoint), "profile": str(profile), "instruction": INSTRUCTION}
        node = NodeSpec(
            "policy",
            python_module("anchor_align_ros.nodes.policy_node"),
            defaults | {"startup_timeout_s": 60} | parameters,
        )
        return start(*node.command(probe.get_namespace()), *remaps, **environment or {})

    return start_node


def answer(probe, **observation):
    return chunk_actions(probe.chunk_for(probe.observe(**observation)), PROFILE.action.channels)


def test_chunks_equal_offline_inference_as_the_instruction_changes(start_node, probe, checkpoint):
    node, policy = start_node(instruction='on: "1"\n# größe'), Policy.load(checkpoint)
    topic = probe.create_publisher(String, "instruction", 1)
    probe.connect()
    np.testing.assert_array_equal(answer(probe), policy.predict(images(), STATE, 'on: "1"\n# größe'))
    ends_s = [point.time_from_start.nanosec / 1e9 for point in probe.chunks[0].points]
    assert ends_s == pytest.approx(np.arange(1, 9) / 20)

    assert probe.set("instruction", "open the drawer").successful
    for name, value, cause in [
        ("instruction", " ", "empty"),
        ("instruction", "go " * 500, "too long"),
        ("instruction", 5, "valid string"),
        ("precision", "float32", "fixed while the node is configured"),
    ]:
        assert cause in probe.set(name, value).reason
    np.testing.assert_array_equal(answer(probe), policy.predict(images(), STATE, "open the drawer"))

    topic.publish(String(data="stop"))
    probe.until(lambda: probe.facts["instruction"] == "stop")
    np.testing.assert_array_equal(answer(probe), policy.predict(images(), STATE, "stop"))

    assert probe.next_status().level == DiagnosticStatus.OK
    assert (probe.facts["chunks.count"], probe.facts["wrist.count"], len(probe.chunks)) == ("3", "3", 3)
    assert float(probe.facts["wrist.age_s"]) > 0 < float(probe.facts["latency.p50_ms"])
    node.process.send_signal(signal.SIGINT)
    assert (node.finish(), "Traceback" in node.err) == (0, False)


def test_a_compressed_and_a_remapped_best_effort_bgr_camera(start_node, probe, checkpoint):
    def as_a_driver_would(rgb, stamp_ns, name):
        message = image_message(rgb[..., ::-1], stamp_ns, name)
        message.encoding = "bgr8"
        if name == "primary":
            return message
        data = array.array("B", cv2.imencode(".png", rgb[..., ::-1])[1].tobytes())
        return CompressedImage(header=message.header, format="rgb8; png compressed bgr8", data=data)

    start_node("-r", "cameras/primary/color/image_raw:=cameras/primary/color/image_raw_rect")
    probe.add_camera("primary", qos_profile_sensor_data, suffix="_rect")
    probe.add_camera("wrist", message_type=CompressedImage, suffix="/compressed")
    probe.connect()
    expected = Policy.load(checkpoint).predict(images(), STATE, INSTRUCTION)
    np.testing.assert_array_equal(answer(probe, make_image=as_a_driver_would), expected)


def test_no_frame_is_lost_at_30_hz(start_node, probe):
    start_node()
    probe.add_camera("primary", qos_profile_sensor_data)
    probe.connect()
    frames = {"primary": frame(0, 480, 640), "wrist": frame(1, 480, 640)}
    for _ in range(150):
        probe.observe(frames)
        time.sleep(1 / 30)
    probe.until(lambda: probe.facts["eef_x.count"] == "150")
    probe.next_status()
    assert (probe.facts["primary.count"], probe.facts["wrist.count"]) == ("150", "150")
    assert probe.chunks


def test_a_managed_lifecycle(start_node, probe, checkpoint):
    start_node(autostart=False, checkpoint="/no/such", instruction=None)
    names = list(PolicyParameters.model_fields)
    assert all(
        each.description for each in probe.call(DescribeParameters, "describe_parameters", names=names).descriptors
    )
    assert "greater than 0" in probe.set("startup_timeout_s", -1.0).reason
    assert not probe.transition("configure")
    assert "is not a folder" in probe.next_status().message
    assert probe.set("checkpoint", str(checkpoint)).successful

    assert probe.transition("configure")
    probe.connect()
    stamp_ns = probe.observe()
    assert probe.transition("activate")
    assert "no instruction" in probe.next_status().message
    assert not probe.chunks
    assert probe.set("instruction", INSTRUCTION).successful
    probe.chunk_for(stamp_ns)

    assert probe.transition("deactivate")
    probe.observe()
    assert (probe.next_status().message, len(probe.chunks)) == ("inactive", 1)
    assert probe.transition("cleanup")
    probe.until(lambda: probe.joints.get_subscription_count() == 0)
    assert probe.transition("configure")
    assert probe.transition("activate")
    probe.connect()
    assert answer(probe).shape == (8, 7)


def test_nan_in_a_robots_state_holds_and_says_why_until_it_passes(start_node, probe):
    start_node()
    probe.connect()
    probe.observe(state=[np.nan] * 8)
    probe.until(lambda: probe.status.level == DiagnosticStatus.ERROR)
    assert ("NaN" in probe.status.message, probe.chunks) == (True, [])
    assert answer(probe).shape == (8, 7)
    assert probe.next_status().level == DiagnosticStatus.OK

    probe.observe(state=[np.nan] * 8)
    time.sleep(0.2)
    probe.observe()
    probe.until(lambda: probe.facts["faults.count"] == "2")
    assert "NaN" in probe.status.message, "a fault that passed between two reports still shows"


def test_a_signal_stops_a_node_that_is_stuck_loading(start_node, probe, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "sitecustomize.py").write_text(
        "import anchor_align_ros.inference.chunk_policy as module\n"
        f"module.open_policy = lambda *_: open({str(tmp_path / 'pipe')!r}).read()\n"
    )
    node = start_node(autostart=False, environment={"PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"})
    client = probe.create_client(ChangeState, "policy/change_state")
    probe.until(client.service_is_ready)
    client.call_async(ChangeState.Request(transition=Transition(label="configure")))
    with (tmp_path / "pipe").open("w"):
        node.process.terminate()
        assert node.process.wait(30) == 0


@pytest.mark.parametrize(
    ("state", "cause"), [([np.nan] * 8, "NaN"), (STATE[:7], "the state channels finger_right on /test")]
)
def test_a_bad_state_ends_a_lockstep_node(start_node, probe, state, cause):
    node = start_node(lockstep=True, startup_timeout_s=2)
    probe.connect()
    probe.observe(state=state)
    assert cause in node.only_error()


def test_a_missing_camera_lists_the_image_topics_that_exist(start_node, probe):
    other = Probe("/d405")
    other.create_publisher(Image, "color/image_rect_raw", 1)
    error = start_node(startup_timeout_s=3).only_error()
    other.destroy_node()
    assert f"'wrist' on {probe.get_namespace()}/cameras/wrist/color/image_raw" in error
    assert "Image topics that exist: /d405/color/image_rect_raw." in error


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"instruction": ""}, "instruction is empty"),
        ({"precision": "half"}, "precision: Input should be 'auto', 'float32', 'bfloat16' or 'int8' (got 'half')"),
        ({"checkpoint": None}, "checkpoint: Field required"),
    ],
)
def test_bad_parameters_end_the_node_with_one_error(start_node, parameters, cause):
    assert cause in start_node(**parameters).only_error()


@pytest.mark.parametrize("simulated_by", [None, "sim", "lockstep"])
def test_only_a_simulation_takes_int8_unmeasured(ros, checkpoint, simulated_by):
    values = {"checkpoint": str(checkpoint), "profile": "libero", "precision": "int8", "autostart": False}
    values |= {simulated_by: True} if simulated_by else {}
    node = PolicyNode(parameter_overrides=[Parameter(name, value=value) for name, value in values.items()])
    try:
        assert (node.trigger_configure() == TransitionCallbackReturn.SUCCESS) == bool(simulated_by)
    finally:
        node.destroy_node()
    findings = checkpoint_findings(
        load_robot_profile("xarm7"), PolicyOptions(checkpoint="demo", precision="int8"), bool(simulated_by)
    )
    assert ("bench accuracy" in (next(findings).fix or "")) != bool(simulated_by)
