# The paper's LIBERO-Object run, for libero_object_no_noops.
extends: libero_spatial
steps: 2500
anchor_weight: 0.15
save_every: 500
