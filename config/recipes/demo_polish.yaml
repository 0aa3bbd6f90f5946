# The demo policy's second stage. It knows which block is meant, and now learns to grasp it closely.
extends: demo
start: runs/demo-policy/run
model: null
augment: false
goal_weight: 0.5
offset_weight: 1
opening_weight: 4
grasp_weight: 4
steps: 6000
learning_rate: 1.5e-3
