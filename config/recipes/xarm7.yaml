# An xArm7 moved by end-effector deltas, for 50 to 100 demonstrations. The step count is our guess.
extends: libero_spatial
steps: 10000
