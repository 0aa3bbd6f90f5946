# CALVIN ABC to D, for task_ABC_D. The authors give no step count, so this one is our guess: three epochs or so.
extends: libero_spatial
steps: 100000
save_every: 5000
validate_every: 1000
