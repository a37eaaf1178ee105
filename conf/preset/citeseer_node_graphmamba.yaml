# @package _global_
model:
  hidden_channels: 32
  num_hops: 6
  gate: per_node
  input_dropout: 0.7
  input_relu: true

optimizer:
  lr: 0.02
  update_lr: 0.001
