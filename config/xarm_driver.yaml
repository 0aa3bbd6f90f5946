# Parameters for xarm_api's ufactory_driver. robot.launch.py passes this file. If you start the driver yourself,
# copy the services into xarm_api/config/xarm_user_params.yaml, and launch it with report_type:=dev.
ufactory_driver:
  ros__parameters:
    dof: 7
    report_type: dev  # 100 Hz; the default is 5 Hz
    add_gripper: false  # its gripper reading goes stale, so the arm node polls
    services:  # one that is not named here is never advertised
      motion_enable: true
      set_mode: true
      set_state: true
      clean_error: true
      clean_warn: true
      set_position: true
      set_servo_angle: true
      get_gripper_position: true
      set_gripper_position: true
      set_gripper_enable: true
      set_gripper_mode: true
      set_gripper_speed: true
      clean_gripper_error: true
