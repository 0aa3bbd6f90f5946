# The xArm7 as the paper ran it: absolute joint angles at 30 Hz.
extends: xarm7
name: xarm7_joints
rate_hz: 30
state: {space: joints, rotation: none}
action: {space: joints, rotation: none}
