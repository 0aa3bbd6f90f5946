# CALVIN's Franka Panda, as the paper's evaluation sees it. docs/profiles.md explains each field.
extends: libero
name: calvin
rate_hz: 30

state:
  channels: [eef_x, eef_y, eef_z, eef_roll, eef_pitch, eef_yaw, opening, last_gripper_command]
  rotation: euler_xyz

action:
  channels: [dx, dy, dz, droll, dpitch, dyaw, gripper]
  units: controller  # 1 is 0.02 m or 0.05 rad
  rotation: euler_xyz
