# The demo policy's second stage. It knows which block is meant, and now learns to grasp it closely.
extends: demo
start: runs/demo-policy/run
model: null
augment: false
goal_weight: 0.5
opening_weight: 1.5
steps: 4500
learning_rate: 8e-4
