# @package _global_
model:
  num_layers: 2
  hidden_channels: 64
  dropout: 0.7
  input_dropout: 0.7

optimizer:
  lr: 0.05
  weight_decay: 0.0005
