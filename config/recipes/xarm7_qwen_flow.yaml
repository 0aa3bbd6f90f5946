# The paper's second real-robot policy, for its mugs: Qwen2.5-VL in full, under a flow-matching head.
# It is for joint actions (the profile xarm7_joints, which the paper ran at 30 Hz) and for several large GPUs.
format_version: 1
start: Qwen/Qwen2.5-VL-3B-Instruct
image_px: 448
flow: {depth: 16, steps: 4}
chunk_steps: 64
outlier_share: 0
tune: all
steps: 80000
batch_size: 64
learning_rate: 1e-5
head_learning_rate: 1e-4
projector_learning_rate: 3e-5
schedule: cosine
warmup_steps: 13332
save_every: 10000
