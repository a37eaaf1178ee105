# @package _global_
task:
  consistency: 0.5
  distance: cross_entropy
  node_dropout: 0.5
  balanced: true

model:
  gate: per_node
  d_state: 4
  update_dropout: 0.5
  hidden_channels: 16
  num_hops: 6
  history_length: 3
  input_dropout: 0.5
  dropout: 0.0
  head_dropout: 0.5

optimizer:
  lr: 0.02
  update_lr: 0.0005

trainer:
  max_epochs: 300
  patience: null
