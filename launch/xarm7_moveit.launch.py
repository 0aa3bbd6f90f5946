"""MoveIt for an xArm7: the homing planner and move_group. With robot_ip, also the vendor's ros2_control and Servo.

Start it before robot.launch.py, and stop it after.
"""

from pathlib import Path

from ament_index_python import get_package_share_directory
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch_ros.actions import Node
from uf_ros_lib.moveit_configs_builder import MoveItConfigsBuilder

_GROUP = "xarm7"
# The gripper makes link_tcp the group's tip, which is the tool of our profiles.
_ROBOT = {"dof": "7", "robot_type": "xarm", "add_gripper": "true", "limited": "true"}
_PLANNER = {
    "planning_pipelines": {"pipeline_names": ["ompl"]},
    "plan_request_params": {"planning_pipeline": "ompl", "planning_time": 5.0, "planning_attempts": 5},
}
_SERVO = {
    "move_group_name": _GROUP,
    "command_out_topic": f"/{_GROUP}_traj_controller/joint_trajectory",
    "publish_joint_velocities": False,  # the controller refuses a trajectory that ends in motion
    "joint_topic": "/xarm/joint_states",  # /joint_states is a 10 Hz relay
    "scale": {"linear": 1.0, "rotational": 3.0},  # the profile's limits count, and Servo's defaults lie below them
    "is_primary_planning_scene_monitor": False,
}


def generate_launch_description() -> LaunchDescription:
    address = DeclareLaunchArgument(
        "robot_ip", default_value="", description="Without it, nothing here drives the arm."
    )
    return LaunchDescription([address, OpaqueFunction(function=_start)])


def _start(context: LaunchContext) -> list[Action]:
    moveit = (
        MoveItConfigsBuilder(context=context, controllers_name="controllers", **_ROBOT).to_moveit_configs().to_dict()
    )
    planner = Node(
        package="anchor_align_ros", executable="planner_node", arguments=[_GROUP], parameters=[moveit | _PLANNER]
    )
    if not (robot_ip := context.launch_configurations["robot_ip"]):
        # It only keeps the planning scene.
        keeper = [moveit, {"allow_trajectory_execution": False}]
        return [planner, Node(package="moveit_ros_move_group", executable="move_group", parameters=keeper)]
    vendor = Path(get_package_share_directory("xarm_moveit_config"), "launch", "xarm7_moveit_realmove.launch.py")
    arguments = {"robot_ip": robot_ip, "report_type": "dev", "add_gripper": "true"}
    servo = Node(package="moveit_servo", executable="servo_node", parameters=[moveit, {"moveit_servo": _SERVO}])
    return [IncludeLaunchDescription(str(vendor), launch_arguments=arguments.items()), servo, planner]
