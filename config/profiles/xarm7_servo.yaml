# The xArm7 through MoveIt Servo, with planned homing. Start xarm7_moveit.launch.py first (docs/drivers.md).
extends: xarm7
name: xarm7_servo
robot:
  homing: moveit
  driver:
    type: servo
    planning_frame: link_base
    trajectory_topic: xarm7_traj_controller/joint_trajectory
    xarm_namespace: xarm
