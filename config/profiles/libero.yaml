# LIBERO's Franka Panda, as the released checkpoints saw it. docs/profiles.md explains each field.
format_version: 1
name: libero
rate_hz: 20

cameras:
  - name: primary
    topic: cameras/primary/color/image_raw
  - name: wrist
    topic: cameras/wrist/color/image_raw

state:
  topic: joint_states
  channels: [eef_x, eef_y, eef_z, eef_rx, eef_ry, eef_rz, finger_left, finger_right]
  units: si
  frame: world
  rotation: rotation_vector

action:
  topic: action_chunk
  space: end_effector_delta
  channels: [dx, dy, dz, drx, dry, drz, gripper]
  units: controller  # 1 asks robosuite's controller for 0.05 m or 0.5 rad
  frame: world
  rotation: rotation_vector
  gripper: 0_closed_1_open
  source: commanded

limits:
  max_age_s: 0.5
  max_skew_s: 0.1
