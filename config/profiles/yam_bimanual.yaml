# Two i2rt YAM arms with linear grippers, side by side on the table and facing the same way.
# docs/profiles.md explains each field, and docs/safety.md the limits. Measure your own bases and workspace.
extends: xarm7
name: yam_bimanual

cameras:
  - name: primary
    topic: cameras/primary/color/image_raw
  - name: left_wrist
    topic: cameras/left_wrist/color/image_raw
  - name: right_wrist
    topic: cameras/right_wrist/color/image_raw

state:
  topic: yam/joint_states

zero_rotation_rpy_rad: [0, 3.14159265, 0]  # the tool pointing down

robot:
  model: yam
  driver:
    type: yam
    can_interfaces: [can_follower_l, can_follower_r]  # in the order of the arms
  arms:
    - name: left
      base: {xyz_m: [0, 0.22, 0]}
      joints: [left_joint1, left_joint2, left_joint3, left_joint4, left_joint5, left_joint6]
      gripper: {joint: left_gripper}
      home: [0, 1.49, 1.36, -1.44, 0, 0]
      park: [0, 0, 0, 0, 0, 0]  # folded on its own stops
    - name: right
      base: {xyz_m: [0, -0.22, 0]}
      joints: [right_joint1, right_joint2, right_joint3, right_joint4, right_joint5, right_joint6]
      gripper: {joint: right_gripper}
      home: [0, 1.49, 1.36, -1.44, 0, 0]
      park: [0, 0, 0, 0, 0, 0]

recording:
  grippers: []

limits:
  workspace_min_m: [0.1, -0.5, 0.005]
  workspace_max_m: [0.55, 0.5, 0.45]
