# The demo policy's first stage: a small model from scratch. docs/demo.md says how its data is made.
format_version: 1
start: scratch
model: {image_px: 96, patch_px: 16, width: 64, heads: 4, tower_depth: 1, depth: 3, action_queries: 4}
tune: all
method: align
recall_weight: 0.02
goal_weight: 2
opening_weight: 12
head_noise: false
steps: 12000
batch_size: 32
learning_rate: 1.5e-3
schedule: cosine
warmup_steps: 100
max_gradient_norm: 1
precision: float32  # at this size bfloat16 is half as fast
micro_batch_size: 32
gradient_checkpointing: false
workers: 0
log_every: 250
validate_every: 1000
