# Two YAM arms. The authors publish nothing of this run, so the step count is our guess.
extends: xarm7
steps: 30000
save_every: 2500
