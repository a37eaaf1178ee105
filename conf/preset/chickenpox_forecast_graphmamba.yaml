# @package _global_
model:
  hidden_channels: 16
  num_layers: 3
  residual: res
  dropout: 0.1
