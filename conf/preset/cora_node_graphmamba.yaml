# @package _global_
model:
  hidden_channels: 32
  num_hops: 10
  gate: per_node
  input_dropout: 0.8
  input_relu: true

optimizer:
  lr: 0.02
  update_lr: 0.001
