# @package _global_
model:
  hidden_channels: 16
  num_hops: 10
  gate: per_node
  input_dropout: 0.5
  self_path: false

optimizer:
  lr: 0.02
  update_lr: 0.001
