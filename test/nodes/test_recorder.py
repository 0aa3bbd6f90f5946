"""The recorder and the policy node beside the converter, over real topics."""

import os
import queue
import signal
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
from rclpy.parameter import Parameter
from rclpy.serialization import deserialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, JointState
from std_srvs.srv import Trigger

from anchor_align_ros.inference.robot_policy import RobotPolicy
from anchor_align_ros.nodes import policy_node, recorder_keys, recorder_node
from anchor_align_ros.nodes.keyboard import Keyboard
from anchor_align_ros.nodes.messages import image_message, joint_state_message, time_message
from anchor_align_ros.nodes.robot_graph import recording_graph
from anchor_align_ros.nodes.robot_options import HardwareOptions, RecorderParameters
from anchor_align_ros.observation.streams import stamp_ns_of

from arm_rig import PATIENT_LIMITS, Rig, write_profile
from demo_bags import JOINTS, STATE, Converted, demo, edited, number_on, picture, sway, write_mcap
from model_frames import prepare_frame
from ros_probe import PATIENCE_S
from terminal import Terminal


class Robot:
    """A user's drivers and teleoperation. Its stamps count its frames, so a busy machine makes no gap in them."""

    def __init__(self, probe, prefix="", has_gripper=True):
        self.probe, self.frame, self._has_gripper = probe, 0, has_gripper
        self._first_ns = probe.get_clock().now().nanoseconds
        self._joints = probe.create_publisher(JointState, f"{prefix}xarm/joint_states", 200)
        self._cameras = [
            probe.create_publisher(Image, f"{prefix}cameras/{name}/color/image_raw", 200)
            for name in ("primary", "wrist")
        ]

    def step(self):
        self.frame += 1
        stamp_ns = self._first_ns + self.frame * 10**9 // 30
        gripper = {"gripper": float(self.frame % 30 < 15)} if self._has_gripper else {}
        self._joints.publish(
            joint_state_message(dict(zip(JOINTS, sway(self.frame / 30), strict=True)) | gripper, stamp_ns)
        )
        for camera in self._cameras:
            camera.publish(image_message(picture(self.frame), stamp_ns, "camera"))
        time.sleep(max(stamp_ns - self.probe.get_clock().now().nanoseconds, 0) / 1e9)

    def go_on(self, frames):
        last = self.frame + frames
        self.probe.until(lambda: self.frame >= last)


@contextmanager
def running(robot):
    stop = threading.Event()

    def run():
        while not stop.is_set():
            robot.step()

    (thread := threading.Thread(target=run)).start()
    try:
        yield robot
    finally:
        stop.set()
        thread.join()


def test_an_operator_records_by_keys_and_only_kept_episodes_convert(probe, tmp_path):
    profile, out = write_profile(tmp_path, limits=PATIENT_LIMITS), tmp_path / "my bags"
    terminal = Terminal("record", "--profile", profile, "--out", out)
    try:
        terminal.expect("Keys:")
        terminal.expect("no instruction yet", after="s")
        terminal.expect("Type the instruction", after="i")
        terminal.expect("is now: lift the mug é", after="lift the mugs\x7f é\n")
        terminal.expect("Nothing is arriving for the camera 'primary'", after="s")
        with running(Robot(probe, prefix="/")) as robot:
            terminal.expect("Ready")
            for start, end, news in (
                (" ", " ", "Kept .*episode_0000.* without commands"),
                ("s", "d", "Discarded"),
                ("s", "k", "episode_0001"),
            ):
                terminal.expect("Recording", after=start)
                terminal.expect("Keep or discard this episode first", after="q")
                robot.go_on(45)
                terminal.expect(news, after=end)
            publishers = {name for name, _ in probe.get_publisher_names_and_types_by_node("recorder", "/")}
            assert publishers <= {"/rosout", "/parameter_events"}
            terminal.expect("Recording", after="s")
            terminal.process.send_signal(signal.SIGINT)
            terminal.expect("neither kept nor discarded")
        assert terminal.process.wait(PATIENCE_S) == 130
    finally:
        terminal.process.kill()
    converted = Converted(out, profile=profile)
    assert [(each.source, each.instruction) for each in converted.episodes] == [
        (f"my bags/episode_000{number}", "lift the mug é") for number in (0, 1)
    ]
    frames = np.array([number_on(frame) for frame in converted.episodes[1].images["wrist"]])
    assert set(np.diff(frames) % 256) == {3}
    assert (out / ".discarded" / "metadata.yaml").exists()


def test_it_polls_an_xarms_gripper_and_asks_nothing_else_of_it(probe, tmp_path, monkeypatch):
    rig, stop, requests = Rig(is_enabled=False), [], []
    handle = rig.xarm.handle
    rig.xarm.handle = lambda service, request: requests.append(service) or handle(service, request)
    rig.xarm._on_get_gripper_position = lambda _: {"data": 850.0 * (robot.frame % 30 < 15)}
    profile, robot = write_profile(tmp_path, limits=PATIENT_LIMITS), Robot(probe, has_gripper=False)
    values = {"profile": str(profile), "out": str(tmp_path / "bags"), "instruction": "wave"}
    monkeypatch.setattr(recorder_node, "note_stop_signals", lambda: stop)
    monkeypatch.setattr(recorder_keys, "Keyboard", lambda _: Keyboard(os.open(os.devnull, os.O_RDONLY)))
    overrides = [Parameter(name, value=value) for name, value in values.items()]
    node = recorder_node.RecorderNode(
        lambda *_: rig.transports["xarm"], namespace=probe.get_namespace(), parameter_overrides=overrides
    )
    (thread := threading.Thread(target=node.serve)).start()
    try:
        with running(robot):
            assert "No episode" in probe.call(Trigger, "keep", node="recorder").message
            probe.until(lambda: probe.call(Trigger, "start", node="recorder").success)
            robot.go_on(75)
            assert probe.call(Trigger, "keep", node="recorder").success
    finally:
        stop.append(signal.SIGTERM)
        thread.join()
        node.destroy_node()
    assert set(requests) == {"get_gripper_position"}
    [episode] = Converted(tmp_path / "bags", profile=profile).episodes
    assert set(episode.states[:, -1]) == {0, 1}


def test_the_recording_graph_has_no_arm_node(tmp_path):
    graph = recording_graph(RecorderParameters(profile="yam_bimanual", out=str(tmp_path)), HardwareOptions())
    assert [node.name for node in graph.nodes] == ["recorder"]


class Witness:
    """It stands where the model would, and keeps what it is given."""

    extra_channels = ()

    def __init__(self):
        self.details, self.seen = {}, queue.Queue()

    def check_instruction(self, instruction):
        pass

    def predict(self, images, state, instruction):
        self.seen.put((images, state))
        return np.zeros((8, 7))


def test_the_live_node_sees_in_a_replayed_bag_what_the_converter_stored(probe, tmp_path, monkeypatch):
    noise = np.random.default_rng(0)

    def larger(each):
        rgb = np.kron(each.content.data.reshape(48, 64, 3), np.ones((3, 3, 1), np.uint8)) ^ noise.integers(
            0, 32, (144, 192, 3), np.uint8
        )
        return [each.changed(height=144, width=192, step=576, data=rgb.ravel())]

    messages = demo(camera_hz=29, joint_hz=73, wrist_lag_s=0.011, instruction=None)
    messages = edited(messages, {each.topic for each in messages} - {STATE}, larger)
    episode = Converted(write_mcap(tmp_path / "a.mcap", messages), instruction="go").episode

    witness, profile = Witness(), write_profile(tmp_path, limits={"max_age_s": 30}, playback={"replan_s": 0})
    monkeypatch.setattr(policy_node, "open_policy", lambda _, robot, *__: RobotPolicy(witness, robot, "measured"))
    values = {
        "checkpoint": "witness",
        "profile": str(profile),
        "instruction": "go",
        "startup_timeout_s": 60,
        "use_sim_time": True,
    }
    node = policy_node.PolicyNode(
        namespace=probe.get_namespace(),
        parameter_overrides=[Parameter(name, value=value) for name, value in values.items()],
    )
    types = {each.topic: JointState if each.topic == STATE else Image for each in messages}
    publishers = {topic: probe.create_publisher(kind, topic[1:], 100) for topic, kind in types.items()}
    clock = probe.create_publisher(Clock, "/clock", 1)
    newest_ns = dict.fromkeys(types, 0)

    def serve():
        with suppress(KeyboardInterrupt):
            node.serve()

    (thread := threading.Thread(target=serve)).start()
    try:
        probe.until(lambda: all(publisher.get_subscription_count() for publisher in publishers.values()))
        probe.until(
            lambda: (
                clock.publish(Clock(clock=time_message(messages[0].received_ns))) or node.get_clock().now().nanoseconds
            )
        )
        for each in messages:
            publishers[each.topic].publish(deserialize_message(each.data, types[each.topic]))
            # A frame's moment is offered only until every stream has reached the next, so the replay waits for it.
            newest_ns[each.topic] = each.received_ns
            for stamp_ns in episode.stamps_ns[episode.stamps_ns <= min(newest_ns.values())].tolist():
                probe.chunk_for(stamp_ns)
    finally:
        node.stop(KeyboardInterrupt())
        thread.join()
        node.destroy_node()
    seen = {stamp_ns_of(chunk): witness.seen.get_nowait() for chunk in probe.chunks}
    compared = [step for step, stamp_ns in enumerate(episode.stamps_ns) if stamp_ns in seen]
    assert len(compared) == len(episode) > 25
    for step in compared:
        images, state = seen[episode.stamps_ns[step]]
        np.testing.assert_array_equal(state.astype(np.float32), episode.states[step])
        for camera, frames in episode.images.items():  # even the JPEG's loss is the same, by the model's input
            np.testing.assert_array_equal(
                prepare_frame(images[camera], 64, stored_px=64), prepare_frame(frames[step], 64)
            )
