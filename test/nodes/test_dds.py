import rclpy
from rclpy.signals import SignalHandlerOptions

from anchor_align_ros.nodes.dds import image_transport_environment, simulation_environment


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
