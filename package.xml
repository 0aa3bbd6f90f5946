<?xml version="1.0"?>
<package format="3">
  <name>anchor_align_ros</name>
  <version>0.1.0</version>
  <description>Run Anchor-Align vision-language-action policies through ROS 2.</description>
  <maintainer email="maintainers@example.org">The anchor_align_ros maintainers</maintainer>
  <license>MIT</license>

  <!-- Python libraries come from pip, at the versions in requirements/: run `make env`. -->
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>
  <!-- A robot also needs its own: xarm_ros2, moveit_servo and moveit_py, or realsense2_camera. -->

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
