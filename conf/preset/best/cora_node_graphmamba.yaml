# @package _global_
task:
  consistency: 0.8
  distance: cross_entropy
  node_dropout: 0.2

model:
  gate: per_node
  aggr: none
  d_state: 4
  update_dropout: 0.5
  hidden_channels: 64
  num_hops: 10
  history_length: 4
  input_relu: true
  input_dropout: 0.85
  dropout: 0.3
  head_dropout: 0.3
  self_path: false
  shared_decay: false

optimizer:
  lr: 0.02
  update_lr: 0.0001
  weight_decay: 0.0003

trainer:
  max_epochs: 500
  patience: null
