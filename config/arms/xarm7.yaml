# UFACTORY xArm7 with the xArm Gripper. Limits are the intersection of xarm_description's two sets.
name: xarm7
joints:
  - {xyz_m: [0, 0, 0.267], rpy_rad: [0, 0, 0], axis: [0, 0, 1], range_rad: [-3.11, 3.11]}
  - {xyz_m: [0, 0, 0], rpy_rad: [-1.57079633, 0, 0], axis: [0, 0, 1], range_rad: [-2.059, 2.0944]}
  - {xyz_m: [0, -0.293, 0], rpy_rad: [1.57079633, 0, 0], axis: [0, 0, 1], range_rad: [-3.11, 3.11]}
  - {xyz_m: [0.0525, 0, 0], rpy_rad: [1.57079633, 0, 0], axis: [0, 0, 1], range_rad: [-0.11, 3.11]}
  - {xyz_m: [0.0775, -0.3425, 0], rpy_rad: [1.57079633, 0, 0], axis: [0, 0, 1], range_rad: [-3.11, 3.11]}
  - {xyz_m: [0, 0, 0], rpy_rad: [1.57079633, 0, 0], axis: [0, 0, 1], range_rad: [-1.69297, 3.11]}
  - {xyz_m: [0.076, 0.097, 0], rpy_rad: [-1.57079633, 0, 0], axis: [0, 0, 1], range_rad: [-3.11, 3.11]}
tool: {xyz_m: [0, 0, 0.172], rpy_rad: [0, 0, 0]}  # link_tcp
