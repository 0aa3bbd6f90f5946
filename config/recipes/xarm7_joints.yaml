# An xArm7 moved by absolute joint angles, as the paper's was. Its clutter task took chunk_steps: 64.
extends: xarm7
steps: 20000
save_every: 2000
