# @package _global_
task:
  consistency: 0.5

model:
  gate: per_node
  d_state: 4
  update_dropout: 0.5
  hidden_channels: 64
  num_hops: 10
  history_length: 4
  input_relu: true
  input_dropout: 0.8
  dropout: 0.3
  head_dropout: 0.3

optimizer:
  lr: 0.02
  update_lr: 0.001

trainer:
  max_epochs: 500
  patience: null
