# A UFACTORY xArm7 with its gripper, standing on the table, moved by end-effector deltas.
# docs/profiles.md explains each field, and docs/safety.md the limits. Fit the workspace to your own cell.
format_version: 1
name: xarm7
rate_hz: 10

cameras:
  - name: primary
    topic: cameras/primary/color/image_raw
  - name: wrist
    topic: cameras/wrist/color/image_raw

state:
  topic: xarm/joint_states
  space: end_effector_pose
  units: si
  frame: world
  rotation: rotation_vector

action:
  topic: action_chunk
  space: end_effector_delta
  units: si
  frame: world
  rotation: rotation_vector
  gripper: 0_closed_1_open

zero_rotation_rpy_rad: [3.14159265, 0, 0]  # the tool pointing down

robot:
  model: xarm7
  driver: {type: xarm}
  arms:
    - name: arm
      joints: [joint1, joint2, joint3, joint4, joint5, joint6, joint7]
      gripper: {joint: gripper}  # the arm node polls it, because the vendor's drive_joint goes stale
      home: [0, -0.247, 0, 0.909, 0, 1.156, 0]  # the vendor's all-zero home puts the tool under the table

recording:
  grippers: [{joint: drive_joint, closed: 0.85, open: 0}]  # all that a plain `ros2 bag record` gets

limits:
  max_age_s: 0.5
  max_skew_s: 0.1
  workspace_min_m: [0.2, -0.35, 0.005]
  workspace_max_m: [0.65, 0.35, 0.5]
  max_overshoot_m: 0.05
  min_arm_distance_m: 0.12
  max_speed_m_s: 0.25
  max_acceleration_m_s2: 2.0
  max_rotation_rad_s: 1.0
  max_rotation_rad_s2: 8.0
  max_joint_speed_rad_s: 1.5
  max_joint_acceleration_rad_s2: 8.0
  max_step_m: 0.1
  max_step_rad: 0.6
  max_lead_m: 0.06
  max_lead_rad: 0.35
  max_chunk_age_s: 1.5
  chunk_timeout_s: 2.0
  driver_timeout_s: 0.25
  blocked_timeout_s: 1.0
  homing_timeout_s: 30
