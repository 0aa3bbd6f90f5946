# The paper's LIBERO-Goal run, for libero_goal_no_noops.
extends: libero_spatial
steps: 25000
save_every: 2500
