# The paper's LIBERO-Spatial run, for libero_spatial_no_noops. docs/training.md explains each setting.
format_version: 1
start: base
method: anchor_align
anchor_weight: 0.1
align_weight: 0.02
lora_rank: 64
lora_alpha: 128
chunk_steps: 8
augment: true
steps: 10000
batch_size: 32
learning_rate: 2e-4
