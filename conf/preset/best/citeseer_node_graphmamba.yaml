# @package _global_
task:
  consistency: 1.0
  temperature: 0.3
  node_dropout: 0.5

model:
  gate: per_node
  d_state: 4
  update_dropout: 0.5
  num_hops: 3
  input_relu: true
  input_dropout: 0.5
  dropout: 0.0
  head_dropout: 0.5
  self_path: false
  shared_decay: false

optimizer:
  lr: 0.02
  update_lr: 0.0003

trainer:
  max_epochs: 500
  patience: null
