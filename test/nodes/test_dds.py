import select
import socket
import sys
from pathlib import Path

import psutil
import rclpy
from rclpy.signals import SignalHandlerOptions

from anchor_align_ros.nodes.dds import image_transport_environment, remove_dead_segments, simulation_environment

NODE = """
import sys, time, rclpy
rclpy.init()
node = rclpy.create_node("idle")
print(flush=True)
time.sleep(float(sys.argv[1]))
node.destroy_node()
"""


def free_domain(**environment):
    with simulation_environment(environment) as isolation:
        return isolation["ROS_DOMAIN_ID"]


def test_a_simulation_avoids_the_users_domain_and_other_simulations():
    first = free_domain()
    assert free_domain(ROS_DOMAIN_ID=first) != first
    with simulation_environment({}):
        assert free_domain() != first
    assert free_domain() == first


def test_a_simulation_avoids_a_domain_in_which_any_node_runs(monkeypatch):
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    domain, context = free_domain(), rclpy.Context()
    rclpy.init(context=context, domain_id=int(domain), signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("real_robot", context=context)
    assert free_domain() != domain
    node.destroy_node()
    context.shutdown()


def test_the_users_dds_settings_serve_a_robot_but_never_a_simulation():
    users = {"FASTRTPS_DEFAULT_PROFILES_FILE": "lab.xml", "ROS_STATIC_PEERS": "robot", "ROS_DISCOVERY_SERVER": "robot"}
    assert image_transport_environment(users) == {"FASTRTPS_DEFAULT_PROFILES_FILE": "lab.xml"}
    with simulation_environment(users) as isolation:
        assert not {"lab.xml", "robot"} & set((users | isolation).values())
        assert isolation["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"


def test_a_settings_file_in_the_working_directory_cannot_lead_a_simulation_out(start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(type=socket.SOCK_DGRAM) as peer, simulation_environment({}) as isolation:
        peer.bind(("127.0.0.1", 0))
        (tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml").write_text(
            '<profiles><participant profile_name="lab" is_default_profile="true"><rtps><builtin><initialPeersList>'
            f"<locator><udpv4><address>127.0.0.1</address><port>{peer.getsockname()[1]}</port></udpv4></locator>"
            "</initialPeersList></builtin></rtps></participant></profiles>"
        )
        for skip, reached in (({}, False), ({"SKIP_DEFAULT_XML_FILE": "0"}, True)):
            start(sys.executable, "-c", NODE, "0.5", **isolation | skip).succeed()
            assert bool(select.select([peer], [], [], 0)[0]) == reached


def test_a_dead_nodes_shared_memory_is_freed_and_a_live_ones_is_not(start):
    with simulation_environment({}) as isolation:
        node = start(sys.executable, "-c", NODE, "60", **isolation)
        node.process.stdout.readline()
        maps = psutil.Process(node.process.pid).memory_maps()
        [segment] = [Path(each.path) for each in maps if "/fastrtps_" in each.path and each.size >= 2**24]
        remove_dead_segments()
        assert segment.exists()
        node.process.kill()
        node.finish()
        remove_dead_segments()
        assert not segment.exists()
