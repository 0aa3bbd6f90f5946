# The paper's LIBERO-Long run, for libero_10_no_noops.
extends: libero_spatial
steps: 45000
anchor_weight: 0.15
save_every: 2500
