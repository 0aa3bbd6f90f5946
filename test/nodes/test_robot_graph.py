"""What the robot's graph would start. No vendor's program runs here."""

import os
import signal
import sys
import time

import pytest
import yaml

from anchor_align_ros.config_files import CONFIG_FOLDER
from anchor_align_ros.errors import InputError, validating
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.names import MARKERS_TOPIC
from anchor_align_ros.nodes.markers import markers
from anchor_align_ros.nodes.robot_graph import robot_graph
from anchor_align_ros.nodes.robot_options import RobotOptions

from arm_rig import Rig

ADDRESS = "192.0.2.1"  # reserved for documentation


@pytest.fixture
def vendor_packages(tmp_path, monkeypatch):
    for package, name in (
        ("xarm_api", "xarm_driver_node"),
        ("realsense2_camera", "realsense2_camera_node"),
        ("rviz2",) * 2,
    ):
        for path in (
            tmp_path / "share/ament_index/resource_index/packages" / package,
            tmp_path / "lib" / package / name,
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o755)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))


def commands(profile="xarm7", **options):
    with validating("Options"):
        graph = robot_graph(PolicyOptions(checkpoint="some/folder"), RobotOptions(profile=profile, **options))
    return graph, {node.name: " ".join(node.command(graph.namespace)) for node in graph.nodes}


def test_by_default_it_uses_the_drivers_that_already_run_and_leaves_time_to_park(monkeypatch):
    monkeypatch.delenv("FASTRTPS_DEFAULT_PROFILES_FILE", raising=False)
    graph, nodes = commands("yam_bimanual")
    assert list(nodes) == ["arm", "policy"]
    assert graph.stop_timeout_s > 30
    with graph.environment() as environment:
        assert environment == {"FASTRTPS_DEFAULT_PROFILES_FILE": str(CONFIG_FOLDER / "fastdds.xml")}


def test_it_starts_the_vendors_nodes(vendor_packages):
    _, nodes = commands(robot_ip=ADDRESS, serials="wrist=012345670123, primary=_99", rviz=True)
    assert f"--params-file {CONFIG_FOLDER / 'xarm_driver.yaml'}" in nodes["ufactory_driver"]
    assert f'robot_ip:="{ADDRESS}"' in nodes["ufactory_driver"]
    assert '__node:=wrist -r __ns:=/cameras -p serial_no:="_012345670123"' in nodes["wrist"]
    assert 'serial_no:="_99"' in nodes["primary"]
    assert "enable_depth:=false" in nodes["primary"]
    assert "robot.rviz" in nodes["rviz"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"robot_ip": "192.0.2"}, "robot_ip"),
        ({"robot_ip": ADDRESS, "sim": True}, "leave out robot_ip"),
        ({"robot_ip": ADDRESS, "profile": "yam_bimanual"}, "robot_ip is for the xarm driver"),
        ({"trials": 3}, "needs sim"),
        ({"serials": "123,456"}, "Name each camera once"),
        ({"serials": "wirst=1"}, "Did you mean 'wrist'"),
        ({"serials": "wrist=1,primary=1"}, "stands twice"),
        ({"profile": "libero"}, "cannot drive an arm"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(vendor_packages, options, cause):
    with pytest.raises(InputError, match=cause):
        commands(**options)


def test_a_missing_vendor_package_is_named():
    with pytest.raises(InputError, match=r"xarm_api .* Build xarm_ros2"):
        commands(robot_ip=ADDRESS)


def test_a_vendors_driver_outlives_the_signal_that_stops_the_arm(start):
    driver = (
        "import signal, time; signal.signal(2, lambda *_: exit(print(time.time()))); print(flush=True); time.sleep(99)"
    )
    command = start(sys.executable, "-m", "anchor_align_ros.nodes.linger", sys.executable, "-c", driver)
    command.process.stdout.readline()
    interrupted_s = time.time()
    os.killpg(command.process.pid, signal.SIGINT)
    assert float(command.succeed()) - interrupted_s > 1


def test_rviz_shows_the_workspace_and_each_arms_predicted_path():
    layout = yaml.safe_load((CONFIG_FOLDER / "robot.rviz").read_text())["Visualization Manager"]
    assert f"/{MARKERS_TOPIC}" in [display.get("Topic", {}).get("Value") for display in layout["Displays"]]
    rig = Rig("yam_bimanual")
    arms = rig.controller.arms
    shown = markers(arms, rig.controller.measured, arms.path_of(targets := rig.line()), has_fault=False).markers
    assert [marker.ns for marker in shown] == ["workspace", "arms", "arms", "predicted_path", "predicted_path"]
    assert {marker.header.frame_id for marker in shown} == {layout["Global Options"]["Fixed Frame"]}
    assert (len(shown[0].points), max(point.x for point in shown[0].points)) == (24, 0.55)
    assert [point.y for point in shown[3].points] == targets[:, 1].tolist()
