# i2rt YAM with the linear_4310 gripper. Limits are the nominal ones, which i2rt's own driver widens.
name: yam
joints:
  - {xyz_m: [0, 0, 0.068], rpy_rad: [0, 1.57079633, 3.14159265], axis: [-1, 0, 0], range_rad: [-2.6179, 3.1415]}
  - {xyz_m: [-0.0455, -0.0339, -0.02], rpy_rad: [0, 0, -3.14159265], axis: [0, 1, 0], range_rad: [0, 3.665]}
  - {xyz_m: [0, -0.0688, 0.264], rpy_rad: [0, 0, -3.14159265], axis: [0, 1, 0], range_rad: [0, 3.1415]}
  - {xyz_m: [-0.06, -0.0688, -0.245], rpy_rad: [0, 0, 0], axis: [0, 1, 0], range_rad: [-1.6929, 1.5708]}
  - {xyz_m: [-0.0405, 0.0339, -0.074], rpy_rad: [0, 0, 0], axis: [1, 0, 0], range_rad: [-1.5708, 1.5708]}
  - {xyz_m: [0.0405, 0, -0.0356], rpy_rad: [0, 0, 0], axis: [0, 0, -1], range_rad: [-2.0944, 2.0944]}
tool: {xyz_m: [0, 0, -0.1347], rpy_rad: [3.14159265, 0, 0]}  # grasp_site
